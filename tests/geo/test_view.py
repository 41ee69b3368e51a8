from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod, Transformer
from rasterio.transform import Affine
from scipy.spatial.transform import Rotation

from skysift.demo.camera import Camera
from skysift.errors import UsageError
from skysift.geo.earth import compass, to_lat_lon, to_points
from skysift.geo.options import LocateOptions
from skysift.geo.sightings import sight_in_view
from skysift.geo.terrain import Terrain
from skysift.geo.view import Unplaceable, make_view, reach
from skysift.media.pose import Lens, Pose

SIZE = (1280, 960)
POSE = Pose(SIZE, lens=Lens.from_35mm(SIZE, 28), lat=47, lon=8, height=100, yaw=30, pitch=-90)
CORNER = np.array([[100.0, 80.0]])


def view_of(options=None, terrain=None, **changes):
    return make_view(replace(POSE, **changes), options or LocateOptions(), terrain)


def ground(pixels, **changes):
    view = view_of(**changes)
    rays = view.rays(pixels)
    return reach(rays, view.rotation[:, 0], view.drops(rays), view.correction)


@given(st.floats(-89.9, 89.9), st.floats(-180, 180), st.floats(0, 360))
def test_offsets_agree_with_geodesics_anywhere_on_earth(lat, lon, bearing):
    origin = to_points(lat, lon)
    offset = 500 * np.array([np.cos(np.radians(bearing)), np.sin(np.radians(bearing))])
    our_lat, our_lon = to_lat_lon(origin + offset @ compass(origin))
    geod = Geod(ellps="WGS84")
    assert geod.inv(our_lon, our_lat, *geod.fwd(lon, lat, bearing, 500)[:2])[2] < 0.001


@given(st.floats(-180, 180), st.floats(-100, -52), st.floats(-180, 180))
def test_pixels_land_where_the_renderer_puts_them(yaw, pitch, roll):
    corners = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]]) * SIZE
    expected = Camera(0, 0, 100, yaw, pitch, roll).footprint()[:, ::-1]
    assert ground(corners, yaw=yaw, pitch=pitch, roll=roll) == pytest.approx(expected, abs=1e-6)


def test_case_18_a_roll_of_180_is_a_half_turn_only_when_looking_straight_down():
    assert ground(CORNER, roll=180) == pytest.approx(ground(CORNER, yaw=210))
    upside_down = ground(CORNER, pitch=-70, roll=180)
    assert upside_down == pytest.approx(ground(SIZE - CORNER, pitch=-70))
    assert np.linalg.norm(upside_down - ground(CORNER, pitch=-70, yaw=210)) > 30


def test_a_photo_shown_turned_is_placed_by_its_sensor():
    assert ground(np.array([[960.0 - 80, 100]]), orientation=6) == pytest.approx(ground(CORNER))


def test_a_wide_lens_is_straightened_as_opencv_would_bend_it():
    lens = Lens(SIZE, (860, 855), (650, 470), 0.005, (-0.267, 0.112, 0.001, -0.0004, -0.033))
    truth = np.array([[-0.9, -0.62, 1], [0.3, 0.1, 1], [0.88, 0.66, 1]])
    matrix = np.array([[860.0, 0, 650], [0, 855, 470], [0, 0, 1]])
    pixels = cv2.projectPoints(truth, np.zeros(3), np.zeros(3), matrix, np.array(lens.distortion))[
        0
    ]
    expected = 100 * truth[:, [1, 0]] * [-1, 1]
    assert ground(pixels[:, 0], lens=lens, yaw=0) == pytest.approx(expected, abs=0.01)


def test_boxes_near_or_above_the_horizon_get_no_place():
    boxes = np.array([[600.0, top, 640, top + 20] for top in (0, 260, 800)])
    errors = sight_in_view(view_of(pitch=-15), boxes)["error"]
    assert np.isnan(errors).tolist() == [True, True, False]


@pytest.mark.parametrize("pitch", [-90, -45])
def test_the_error_radius_holds_95_percent_of_simulated_errors(pitch):
    random, count = np.random.default_rng(0), 4000
    view = view_of(pitch=pitch)
    sighting = sight_in_view(view, np.array([[1000.0, 400, 1010, 410]]))[0]
    ray = np.ones((count, 3))
    ray[:, 1:] = np.array([365, -75]) / (view.lens.focal[0] * random.normal(1, 0.03, (count, 1)))
    angles = np.column_stack([random.normal(30, 3, count), np.full(count, pitch), np.zeros(count)])
    tilt = Rotation.from_rotvec(random.normal(0, [1, 1, 0], (count, 3)), degrees=True)
    ray = (tilt * Rotation.from_euler("ZYX", angles, degrees=True)).apply(ray)
    descent = ray[:, 2] + (ray[:, :2] * random.normal(0, 0.04, (count, 2))).sum(axis=1)
    landed = ray[:, :2] * (random.normal(100, np.hypot(1.5, 7), count) / descent)[:, None]
    misses = (
        view.origin + (landed + random.normal(0, 1.5, (count, 2))) @ view.axes - sighting["point"]
    )
    assert 0.93 < (np.linalg.norm(misses, axis=1) < sighting["error"]).mean() < 0.97


@pytest.mark.parametrize(
    ("lost", "says", "remedy"),
    [
        ({"height": None}, "missing height above the ground", {"height": 100}),
        ({"height": None, "altitude": 530}, "--takeoff-altitude", {"takeoff_altitude": 430}),
        ({"pitch": None, "yaw": None}, "camera pitch.*camera yaw", {"pitch": -90, "yaw": 30}),
        ({"lens": None}, "focal length", {"focal": 28}),
        ({"height": -3}, "not above the ground", {"height": 100}),
    ],
)
def test_what_is_missing_is_named_and_can_be_supplied(lost, says, remedy):
    with pytest.raises(Unplaceable, match=says):
        view_of(**lost)
    assert ground(CORNER, options=LocateOptions(**remedy), **lost) == pytest.approx(ground(CORNER))


def test_the_aircrafts_heading_stands_in_for_the_gimbals():
    assert ground(CORNER, yaw=None, flight_yaw=30) == pytest.approx(ground(CORNER))
    asked = LocateOptions(flight_yaw=True)
    assert ground(CORNER, options=asked, yaw=99, flight_yaw=30) == pytest.approx(ground(CORNER))


@pytest.mark.parametrize(
    "wrong",
    [
        {"height": -1},
        {"pitch": 90},
        {"focal": float("nan")},
        {"takeoff": (1, 2)},
        {"area": "gone.kml"},
    ],
)
def test_options_that_make_no_sense_are_refused(wrong):
    with pytest.raises(UsageError):
        LocateOptions(**wrong)


@pytest.fixture
def model(tmp_path):
    """Makes terrain 600 m square around the camera from a function of metres east."""

    def make(height_at, unit=None):
        crs = "+proj=aeqd +lat_0=47 +lon_0=8 +ellps=WGS84"
        shape = {"width": 600, "height": 600, "count": 1, "dtype": "float32", "nodata": -9999}
        with rasterio.open(
            tmp_path / "dem.tif", "w", crs=crs, transform=Affine(1, 0, -300, 0, -1, 300), **shape
        ) as file:
            file.write(np.tile(height_at(np.arange(600) - 299.5), (1, 600, 1)))
            file.units = [unit]
        takeoff = Transformer.from_crs(crs, 4326).transform(-100, 0)
        options = LocateOptions(elevation=tmp_path / "dem.tif", takeoff=takeoff)
        return {"options": options, "terrain": Terrain(rasterio.open(tmp_path / "dem.tif"))}

    return make


CENTRE = np.array([SIZE]) / 2


@pytest.mark.parametrize(("unit", "metres"), [(None, 1), ("ft", 0.3048)])
def test_rays_meet_a_slope_measured_from_the_take_off_point(model, unit, metres):
    slope = model(lambda east: (500 + 0.2 * east) / metres, unit)
    # The camera is at 480 + 100 m, and 580 - east = 500 + 0.2 east.
    landed = ground(CENTRE, yaw=90, pitch=-45, altitude=9999, **slope)
    assert landed[0] == pytest.approx([0, 80 / 1.2], abs=0.01)


def test_a_ridge_hides_the_ground_behind_it(model):
    ridge = model(lambda east: np.where((east > 50) & (east < 60), 70.0, 0))
    assert ground(CENTRE, yaw=90, pitch=-45, **ridge)[0, 1] == pytest.approx(50, abs=1.5)


def test_nothing_is_placed_where_the_model_has_no_heights(model):
    holed = model(lambda east: np.where(east > 50, -9999.0, 0))
    assert np.isnan(ground(CENTRE, yaw=90, pitch=-45, **holed)).all()
    assert np.isnan(ground(CENTRE, yaw=0, pitch=-15, **holed)).all()
    with pytest.raises(Unplaceable, match="does not cover the camera"):
        view_of(lat=48, **holed)
    with pytest.raises(Unplaceable, match="--takeoff"):
        view_of(terrain=holed["terrain"])


@pytest.mark.parametrize("focal", [None, 28])
def test_no_focal_length_makes_up_for_cropping_or_turning(focal):
    with pytest.raises(Unplaceable, match="cropped or turned"):
        view_of(LocateOptions(focal=focal), lens=None, edited=True)
