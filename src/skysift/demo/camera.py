"""Photographing the scene, and saving the photo as a drone would.

The projection is written apart from `skysift.geo` on purpose: each is a check on the other.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from skysift.demo.scene import Scene
from skysift.files import replacing

ORIGIN = (47.0, 8.0)
"""Latitude and longitude of the scene's centre."""
_GROUND_ALTITUDE = 400.0
_FOCAL_35MM = 28
_XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/"
 drone-dji:AbsoluteAltitude="{altitude:+.3f}" drone-dji:RelativeAltitude="{height:+.3f}"
 drone-dji:GimbalYawDegree="{yaw:+.2f}" drone-dji:GimbalPitchDegree="{pitch:+.2f}"
 drone-dji:GimbalRollDegree="{roll:+.2f}"/>
</rdf:RDF></x:xmpmeta>"""


@dataclass(frozen=True)
class Camera:
    """Metres from the scene's centre; yaw clockwise from north; pitch -90 is straight down."""

    east: float
    north: float
    height: float
    yaw: float
    pitch: float = -90.0
    roll: float = 0.0
    size: tuple[int, int] = (1280, 960)

    @property
    def focal(self) -> float:
        """In pixels."""
        return _FOCAL_35MM * float(np.hypot(*self.size) / np.hypot(36, 24))

    @property
    def from_ground(self) -> np.ndarray:
        """The 3x3 matrix from metres east and north to the picture, whose corner is 0, 0."""
        yaw, pitch, roll = np.radians([self.yaw, self.pitch, self.roll])
        ahead = np.array([np.sin(yaw) * np.cos(pitch), np.cos(yaw) * np.cos(pitch), np.sin(pitch)])
        level = np.array([np.cos(yaw), -np.sin(yaw), 0])
        right = np.cos(roll) * level + np.sin(roll) * np.cross(ahead, level)
        lens = [[self.focal, 0, self.size[0] / 2], [0, self.focal, self.size[1] / 2], [0, 0, 1]]
        offset = [[1, 0, -self.east], [0, 1, -self.north], [0, 0, -self.height]]
        return np.array(lens) @ np.array([right, np.cross(ahead, right), ahead]) @ offset

    def project(self, ground: np.ndarray) -> np.ndarray:
        """(n, 2) metres east and north to pixels."""
        return cv2.perspectiveTransform(ground[None].astype(float), self.from_ground)[0]

    def footprint(self) -> np.ndarray:
        """(4, 2) metres east and north of the picture's corners."""
        corners = np.array([[[0.0, 0], [1, 0], [1, 1], [0, 1]]]) * self.size
        return cv2.perspectiveTransform(corners, np.linalg.inv(self.from_ground))[0]


def lat_lon(east: float, north: float) -> tuple[float, float]:
    """The WGS84 position of a point in the scene."""
    from pyproj import Geod

    bearing, distance = np.degrees(np.arctan2(east, north)), np.hypot(east, north)
    lon, lat, _ = Geod(ellps="WGS84").fwd(ORIGIN[1], ORIGIN[0], bearing, distance)
    return float(lat), float(lon)


def photograph(scene: Scene, camera: Camera, random: np.random.Generator) -> np.ndarray:
    """RGB pixels, with a little sensor noise and a slightly different exposure each time."""
    to_corner = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    lookup = scene.to_pixels @ np.linalg.inv(camera.from_ground) @ to_corner
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    pixels = cv2.warpPerspective(scene.pixels, lookup, camera.size, flags=flags)
    noise = np.frombuffer(random.bytes(pixels.size), np.uint8).reshape(pixels.shape)
    return cv2.addWeighted(pixels, random.uniform(0.97, 1.06), noise, 1 / 32, -4)


def save_photo(path: Path, pixels: np.ndarray, camera: Camera) -> None:
    """Write a JPEG whose EXIF and DJI-style XMP record `camera`, and say that it is synthetic."""
    lat, lon = lat_lon(camera.east, camera.north)
    altitude = _GROUND_ALTITUDE + camera.height
    exif, tag, gps = Image.Exif(), ExifTags.Base, ExifTags.GPS
    exif[tag.Make], exif[tag.Model] = "Skysift", "Synthetic camera"
    exif[tag.ImageDescription] = "Synthetic picture rendered by Skysift. Not a real place."
    exif[ExifTags.IFD.Exif] = {tag.FocalLengthIn35mmFilm: _FOCAL_35MM}
    exif[ExifTags.IFD.GPSInfo] = {
        gps.GPSLatitudeRef: "N",
        gps.GPSLatitude: _sexagesimal(lat),
        gps.GPSLongitudeRef: "E",
        gps.GPSLongitude: _sexagesimal(lon),
        gps.GPSAltitude: altitude,
    }
    xmp = _XMP.format(altitude=altitude, **vars(camera)).encode()
    with replacing(path) as scratch:
        Image.fromarray(pixels).save(scratch, "JPEG", quality=90, exif=exif, xmp=xmp)


def _sexagesimal(degrees: float) -> tuple[float, float, float]:
    minutes, seconds = divmod(round(degrees * 3600, 5), 60)
    return (*divmod(minutes, 60), round(seconds, 5))
