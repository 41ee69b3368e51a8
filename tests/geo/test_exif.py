import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base
from scipy.spatial.transform import Rotation

from skysift.media.exif import read_pose

SYDNEY = {1: "S", 2: (33.0, 51.0, 36.0), 3: "E", 4: (151.0, 12.0, 0.0), 5: b"\0", 6: 130.0}
LENS = {Base.FocalLengthIn35mmFilm: 24}
FOCAL = 24 * 500 / 43.2666
DEWARP = "2022-01-01;2780.0,2770.0,20.0,-10.0,-0.11,0.01,0.001,0.002,-0.02"


def attributes(prefix, **values):
    pairs = " ".join(f'{prefix}:{name}="{value}"' for name, value in values.items())
    return f'<rdf:Description xmlns:{prefix}="urn:{prefix}" {pairs}/>'


def elements(prefix, **values):
    def tags(table):
        return "".join(
            f'<{prefix}:{name} rdf:parseType="Resource">{tags(value)}</{prefix}:{name}>'
            if isinstance(value, dict)
            else f"<{prefix}:{name}>\n {value}</{prefix}:{name}>"
            for name, value in table.items()
        )

    return f'<rdf:Description xmlns:{prefix}="urn:{prefix}">{tags(values)}</rdf:Description>'


@pytest.fixture
def pose_of(tmp_path):
    def read(body="", gps=SYDNEY, tags=LENS, make="DJI", size=(400, 300), kind="JPEG"):
        exif = Image.Exif()
        exif[Base.Make], exif[IFD.GPSInfo], exif[IFD.Exif] = make, gps, tags
        rdf = f'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">{body}</rdf:RDF>'
        xmp = f'<x:xmpmeta xmlns:x="adobe:ns:meta/">{rdf}</x:xmpmeta>\n\0\0'.encode()
        if kind == "TIFF":
            exif[700] = xmp
        Image.new("RGB", size).save(tmp_path / "photo", kind, exif=exif.tobytes(), xmp=xmp)
        return read_pose(tmp_path / "photo")

    return read


GIMBAL = {"GimbalYawDegree": "+75.0", "GimbalPitchDegree": "-60.0", "RelativeAltitude": "+42.00"}
DJI = attributes("drone-dji", FlightPitchDegree=9, **GIMBAL)
MAKERS = {
    "dji": DJI,
    "dji-through-an-editor": elements("drone-dji", **GIMBAL),
    "autel": attributes("drone", **GIMBAL),
    "old-autel": attributes("Camera", Yaw=75, Pitch=30, Roll=0, AboveGroundAltitude="4200/100"),
    "parrot": elements("Camera", Yaw=75, Pitch=30, AboveGroundAltitude="84/2")
    + elements("drone-parrot", CameraYawDegree=75, CameraPitchDegree=-60, CameraRollDegree=0),
    "skydio": elements(
        "drone-skydio",
        CameraOrientationFLU={"Roll": 1, "Pitch": 60, "Yaw": 15},
        CameraOrientationNED={"Roll": 0, "Pitch": -60, "Yaw": 75},
        RelativeAltitude=42,
    ),
}


@pytest.mark.parametrize("maker", MAKERS)
def test_every_maker_gives_the_same_pose(pose_of, maker):
    pose = pose_of(MAKERS[maker])
    assert (pose.lat, pose.lon, pose.altitude, pose.height) == pytest.approx(
        (-33.86, 151.2, 130, 42)
    )
    assert (pose.yaw, pose.pitch, pose.roll) == pytest.approx((75, -60, 0))
    assert pose.lens.focal == pytest.approx((FOCAL, FOCAL), rel=1e-4)


@pytest.mark.parametrize("kind", ["TIFF", "WEBP"])
def test_other_containers_read_like_jpeg(pose_of, kind):
    assert pose_of(DJI, kind=kind) == pose_of(DJI)


@pytest.mark.parametrize("angles", [(40, 0, 0), (40, -3, 2), (-120, 50, -10)])
def test_angles_measured_from_straight_down(pose_of, angles):
    pose = pose_of(attributes("Camera", **dict(zip(["Yaw", "Pitch", "Roll"], angles, strict=True))))
    mounted = Rotation.from_euler("ZYX", angles, degrees=True) * Rotation.from_euler(
        "Y", -np.pi / 2
    )
    assert Rotation.from_euler("ZYX", [pose.yaw, pose.pitch, pose.roll], degrees=True).approx_equal(
        mounted
    )


def test_zeros_are_not_taken_for_a_pose(pose_of):
    zeros = attributes(
        "drone-dji", GimbalYawDegree="+0.00", GimbalPitchDegree="+0.00", FlightYawDegree=12
    )
    pose = pose_of(zeros, gps={1: "N", 2: (0.0, 0.0, 0.0), 3: "E", 4: (0.0, 0.0, 0.0)})
    assert (pose.lat, pose.yaw, pose.pitch, pose.flight_yaw) == (None, None, None, 12)


@pytest.mark.parametrize(
    "body",
    ["<unclosed>", attributes("drone-dji", GimbalPitchDegree="nan", RelativeAltitude="1/0")],
)
def test_broken_metadata_is_missing_metadata(pose_of, body):
    pose = pose_of(
        body, gps={2: (33.0, 0.0, 0.0), 4: (151.0, 0.0, 0.0)}, tags={Base.FocalLengthIn35mmFilm: 0}
    )
    assert (pose.lat, pose.pitch, pose.height, pose.lens) == (None,) * 4


def test_a_position_in_xmp_alone_with_an_rtk_fix(pose_of):
    pose = pose_of(attributes("drone", GpsLatitude=-1.5, GpsLongtitude=-2.5, RtkFlag=50), gps={})
    assert (pose.lat, pose.lon, pose.position_error) == (-1.5, -2.5, 0.03)


def test_calibration_is_rescaled_and_bends_only_an_unstraightened_picture(pose_of):
    def lens(flag):
        return pose_of(
            attributes(
                "drone-dji", DewarpData=DEWARP, DewarpFlag=flag, CalibratedOpticalCenterX=2000
            )
        ).lens

    assert (*lens(0).focal, *lens(0).centre) == pytest.approx((278, 277, 202, 149))
    assert lens(0).distortion == (-0.11, 0.01, 0.001, 0.002, -0.02)
    assert (lens(1).distortion, lens(1).centre) == ((), (200, 150))


SENSOR = {
    Base.FocalLength: 4.5,
    Base.FocalPlaneXResolution: 6400.0,
    Base.FocalPlaneResolutionUnit: 3,
}
FULL_SIZE = {Base.ExifImageWidth: 4000, Base.ExifImageHeight: 3000}


@pytest.mark.parametrize(
    ("photo", "focal"),
    [
        ({"tags": SENSOR | FULL_SIZE | LENS}, 288),
        ({"tags": SENSOR | LENS}, FOCAL),  # shrunk by an editor that left the sensor's figures
        ({"tags": FULL_SIZE, "body": attributes("drone-dji", CalibratedFocalLength=2900)}, 290),
        ({"size": (400, 225)}, FOCAL),
        ({"tags": LENS | {Base.DigitalZoomRatio: 0.0}}, FOCAL),
        ({"tags": LENS | {Base.DigitalZoomRatio: 2.0}}, 2 * FOCAL),
        (
            {
                "tags": SENSOR
                | FULL_SIZE
                | {Base.FocalLengthIn35mmFilm: 48, Base.DigitalZoomRatio: 2.0}
            },
            576,
        ),
        ({"tags": LENS | {Base.DigitalZoomRatio: 2.0}, "make": "Parrot"}, FOCAL),
        ({"make": "Skydio"}, 24 * 400 / 36),
    ],
)
def test_focal_length(pose_of, photo, focal):
    assert pose_of(**photo).lens.focal[0] == pytest.approx(focal, rel=1e-4)


@pytest.mark.parametrize("size", [(300, 400), (300, 300)])
def test_a_cropped_or_turned_photo_has_no_known_lens(pose_of, size):
    pose = pose_of(DJI, tags=LENS | FULL_SIZE, size=size)
    assert (pose.edited, pose.lens) == (True, None)
