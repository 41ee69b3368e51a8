"""A photo's pose from the EXIF and XMP that DJI, Autel, Parrot and Skydio write."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from PIL.ExifTags import GPS, IFD, Base

from skysift.media.headers import read_header
from skysift.media.pose import GPS_ERROR, Lens, Pose, is_fix
from skysift.media.xmp import read_xmp

_ANGLES = (
    "drone-dji:gimbal{}degree",
    "drone:gimbal{}degree",
    "drone-parrot:camera{}degree",
    "drone-skydio:cameraorientationned/{}",
)
_RTK_ERRORS = {50.0: 0.03, 34.0: 0.5}  # by DJI's RtkFlag: fixed and float
_MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0}  # by FocalPlaneResolutionUnit


def read_pose(path: str | os.PathLike[str]) -> Pose:
    """What the header records. Raises `InputError` only if the file is no picture."""
    header = read_header(path)
    xmp = read_xmp(header.xmp)
    gps, tags = header.exif.get_ifd(IFD.GPSInfo), header.exif.get_ifd(IFD.Exif)
    lat, lon = _position(gps, xmp)
    yaw, pitch, roll = _angles(xmp)
    altitude = _number(gps.get(GPS.GPSAltitude))
    if altitude is None:
        altitude = _own(xmp, "absolutealtitude")
    elif gps.get(GPS.GPSAltitudeRef) in (1, b"\x01"):
        altitude = -altitude
    height = _own(xmp, "relativealtitude")
    edited = _edited(header.size, tags, xmp)
    return Pose(
        size=header.size,
        orientation=header.orientation,
        lens=None if edited else _lens(header.size, tags, xmp, str(header.exif.get(Base.Make))),
        lat=lat,
        lon=lon,
        position_error=_RTK_ERRORS.get(_own(xmp, "rtkflag") or 0, GPS_ERROR),
        height=_number(xmp.get("camera:abovegroundaltitude")) if height is None else height,
        altitude=altitude,
        yaw=yaw,
        pitch=pitch,
        roll=roll,
        flight_yaw=_own(xmp, "flightyawdegree"),
        edited=edited,
    )


def _number(value: Any) -> float | None:
    """A plausible number from a rational, or from text such as `+40.10` or `4010/100`."""
    try:
        top, _, bottom = value.partition("/") if isinstance(value, str) else (value, "", "")
        number = float(top) / float(bottom or 1)
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    return number if abs(number) < 1e9 else None


def _positive(value: Any) -> float | None:
    number = _number(value)
    return number if number and number > 1e-9 else None


def _own(xmp: Mapping[str, str], *names: str) -> float | None:
    """The first of these numbers under any maker's own prefix."""
    makers = ("drone-dji", "drone", "drone-skydio")
    numbers = (_number(xmp.get(f"{maker}:{name}")) for name in names for maker in makers)
    return next((number for number in numbers if number is not None), None)


def _position(gps: Mapping[int, Any], xmp: Mapping[str, str]) -> tuple[float | None, float | None]:
    def degrees(tag: int, signs: dict[str, int]) -> float | None:
        parts = gps.get(tag)
        sign = signs.get(str(gps.get(tag - 1))[:1].upper())  # no guessing at the hemisphere
        numbers = [_number(part) for part in (parts if isinstance(parts, tuple) else [parts])]
        if sign is None or None in numbers:
            return None
        return sign * sum(abs(number or 0) / 60**place for place, number in enumerate(numbers))

    in_exif = (
        degrees(GPS.GPSLatitude, {"N": 1, "S": -1}),
        degrees(GPS.GPSLongitude, {"E": 1, "W": -1}),
    )
    in_xmp = (
        _own(xmp, "gpslatitude", "latitude"),
        _own(xmp, "gpslongitude", "gpslongtitude", "longitude"),
    )
    for lat, lon in (in_exif, in_xmp):
        if lat is not None and lon is not None and is_fix(lat, lon):
            return lat, lon
    return None, None


def _angles(xmp: Mapping[str, str]) -> tuple[float | None, float | None, float]:
    for pattern in (*_ANGLES, "camera:{}"):
        yaw, pitch, roll = (
            _number(xmp.get(pattern.format(name))) for name in ("yaw", "pitch", "roll")
        )
        if not (yaw or pitch or roll):  # absent, or the zeros of a gimbal that reports nothing
            continue
        if pattern in _ANGLES or pitch is None:
            return yaw, pitch, roll or 0.0
        # These turn a frame whose camera points down. Give the same rotation from the horizon.
        tilt, bank = math.radians(pitch), math.radians(roll or 0)
        turn = math.degrees(math.atan2(-math.sin(bank), math.sin(tilt) * math.cos(bank)))
        return (
            None if yaw is None else yaw + turn,
            -math.degrees(math.asin(math.cos(tilt) * math.cos(bank))),
            math.degrees(math.atan2(math.cos(tilt) * math.sin(bank), math.sin(tilt))),
        )
    return None, None, 0.0


def _edited(size: tuple[int, int], tags: Mapping[int, Any], xmp: Mapping[str, str]) -> bool:
    width, height = (
        _positive(tags.get(Base.ExifImageWidth)),
        _positive(tags.get(Base.ExifImageHeight)),
    )
    reshaped = width and height and abs(width / height * size[1] / size[0] - 1) > 0.02
    return bool(reshaped) or xmp.get("crs:hascrop", "").lower() == "true"


def _lens(
    size: tuple[int, int], tags: Mapping[int, Any], xmp: Mapping[str, str], make: str
) -> Lens | None:
    native = _positive(tags.get(Base.ExifImageWidth)) or size[0]
    exact = _calibrated(size, native, xmp) or _from_sensor(size, native, tags)
    rough = None
    if equivalent := _positive(tags.get(Base.FocalLengthIn35mmFilm)):
        rough = Lens.from_35mm(size, equivalent)
        if "skydio" in make.lower():  # counts by the frame's width, not its diagonal
            rough = Lens.plain(size, equivalent * max(size) / 36, rough.focal_error)
    # Parrot zooms by cropping, and misreports the ratio.
    zoom = (
        1.0 if "parrot" in make.lower() else max(_positive(tags.get(Base.DigitalZoomRatio)) or 1, 1)
    )
    if exact and rough:
        # Figures in pixels go stale when an editor shrinks the photo; the 35 mm one does not.
        ratio = rough.focal[0] / exact.focal[0]
        if min(abs(math.log(ratio)), abs(math.log(ratio / zoom))) > 0.15:
            exact = None
    lens = exact or rough
    if lens is None or zoom == 1:
        return lens
    # Some cameras count the zoom into the 35 mm figure already, and nothing says which.
    error = lens.focal_error if exact else max(lens.focal_error, (zoom - 1) / 2)
    return replace(lens, focal=(lens.focal[0] * zoom, lens.focal[1] * zoom), focal_error=error)


def _calibrated(size: tuple[int, int], native: float, xmp: Mapping[str, str]) -> Lens | None:
    # DJI's optical centre is the middle of the full-size picture, and survives resizing.
    scale = size[0] / (2 * (_positive(xmp.get("drone-dji:calibratedopticalcenterx")) or native / 2))
    parts = [
        _number(part) for part in xmp.get("drone-dji:dewarpdata", "").rpartition(";")[2].split(",")
    ]
    numbers = [part for part in parts if part is not None]
    if len(numbers) == 9 and all(map(_positive, numbers[:2])) and max(map(abs, numbers[4:])) < 100:
        fx, fy, right, down = (number * scale for number in numbers[:4])
        if _own(xmp, "dewarpflag") != 0:  # the camera has straightened the picture itself
            return Lens.plain(size, (fx + fy) / 2, 0.02)
        centre = size[0] / 2 + right, size[1] / 2 + down
        return Lens(size, (fx, fy), centre, 0.005, tuple(numbers[4:]))
    focal = _positive(_own(xmp, "calibratedfocallength", "calibratedfocallength/x"))
    return Lens.plain(size, focal * scale, 0.01) if focal else None


def _from_sensor(size: tuple[int, int], native: float, tags: Mapping[int, Any]) -> Lens | None:
    focal, density = (
        _positive(tags.get(Base.FocalLength)),
        _positive(tags.get(Base.FocalPlaneXResolution)),
    )
    unit = _MILLIMETRES.get(tags.get(Base.FocalPlaneResolutionUnit, 2))
    if not (focal and density and unit):
        return None
    return Lens.plain(size, focal * density / unit * size[0] / native, 0.02)
