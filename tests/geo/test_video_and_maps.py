import av
import numpy as np
import pytest
import rasterio
from geo.runs import line, metres, misses, read_lines, subtitles, write_run
from pyproj import Transformer
from rasterio.transform import Affine, xy

from skysift.demo.camera import Camera, lat_lon
from skysift.demo.flight import true_boxes
from skysift.geo.options import LocateOptions
from skysift.jobs.locate import locate_run
from skysift.media.photos import read_photo

SIZE = (640, 480)
# North over the car park until it is out of sight, and back.
CAMERAS = [
    Camera(0, north, 70, 0, size=SIZE) for north in (*range(-20, 80, 4), *range(80, -20, -4))
]


def cue(camera, angles=True):
    lat, lon = lat_lon(camera.east, camera.north)
    text = f"[focal_len : 280] [latitude: {lat:.7f}] [longitude: {lon:.7f}] [rel_alt: 70.0]"
    return text + " [gb_yaw: 0.0 gb_pitch: -90.0 gb_roll: 0.0]" * angles


def frame(number, boxes, tracks):
    row = line("clip.mp4", SIZE, boxes, frame=number, time=number / 5)
    for found, track in zip(row["detections"], tracks, strict=True):
        found["track"] = track
    return row


@pytest.fixture
def frames(flight):
    """The way back gives every car a new track."""
    sights = (true_boxes(flight.scene, camera) for camera in CAMERAS)
    return [
        frame(n, boxes, (cars + 100 * (n >= 25)).tolist()) for n, (boxes, cars) in enumerate(sights)
    ]


def locate(folder, lines, cues=None, **options):
    (folder / "clip.mp4").touch()
    if cues:
        (folder / "clip.srt").write_text(subtitles(cues, 0.2))
    return locate_run(write_run(folder / "out", lines, folder), LocateOptions(**options))


def test_a_car_passed_twice_is_one_object(tmp_path, flight, frames):
    summary = locate(tmp_path, frames, [cue(camera) for camera in CAMERAS])
    assert misses(summary.objects, flight.positions).max() < 0.3
    assert sum(found.sightings for found in summary.objects) == summary.located > 400
    assert not any(found.moving for found in summary.objects)
    pairs = {
        (box["track"] % 100, box["object"])
        for row in read_lines(tmp_path / "out")
        for box in row["detections"]
    }
    assert len(pairs) == 17


def test_without_angles_only_the_aircraft_is_placed_until_the_user_gives_them(
    tmp_path, flight, frames
):
    summary = locate(tmp_path, frames, [cue(camera, angles=False) for camera in CAMERAS])
    assert (summary.objects, summary.files, summary.located) == ([], [], 0)
    assert summary.notes == [
        "clip.mp4: no position: missing camera pitch (give --pitch), camera yaw (give --yaw)"
    ]
    first = read_lines(tmp_path / "out")[0]
    assert metres(list(first["aircraft"].values()), lat_lon(0, -20)) < 0.02
    assert "lat" not in first["detections"][0]

    summary = locate_run(tmp_path / "out", LocateOptions(pitch=-90, yaw=0))
    assert misses(summary.objects, flight.positions).max() < 0.3
    assert "aircraft" not in read_lines(tmp_path / "out")[0]


def test_traffic_through_one_spot_is_counted_car_by_car(tmp_path):
    hover = Camera(0, 0, 70, 0, size=SIZE)
    driving = [
        frame(n, [[100 + 40 * (n % 10), 230, 130 + 40 * (n % 10), 245]], [n // 10])
        for n in range(30)
    ]
    summary = locate(tmp_path, [*driving, frame(30, [[9, 9, 30, 30]], [None])], [cue(hover)] * 31)
    assert [(found.moving, found.last_seen_s) for found in summary.objects] == [
        (True, 1.8),
        (True, 3.8),
        (True, 5.8),
    ]
    last = read_lines(tmp_path / "out")[9]["detections"][0]
    assert (summary.objects[0].lat, summary.objects[0].lon) == (last["lat"], last["lon"])


def test_tracks_that_run_at_the_same_time_stay_apart(tmp_path):
    lines = [frame(n, [[300, 230, 305, 235]], [n % 2]) for n in range(6)]
    assert len(locate(tmp_path, lines, [cue(CAMERAS[0])] * 6).objects) == 2


@pytest.mark.parametrize(
    ("cues", "cause"), [(None, "no .SRT file"), (["[iso : 100]"], "records no GPS")]
)
def test_a_video_without_positions_says_why(tmp_path, frames, cues, cause):
    (note,) = locate(tmp_path, frames, cues).notes
    assert cause in note


@pytest.mark.parametrize("container", ["mp4", "avi"])
def test_each_crop_comes_from_the_frame_that_shows_its_object(tmp_path, container):
    with av.open(tmp_path / "clip.mp4", "w", container) as file:
        stream = file.add_stream("mpeg4", 5, width=SIZE[0], height=SIZE[1])
        for number in range(30):
            pixels = np.full((*SIZE[::-1], 3), 40 * (number % 6), np.uint8)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        file.mux(stream.encode())
    lines = [
        frame(n, [[20 * n, 400 * (n % 2), 20 * n + 9, 400 * (n % 2) + 9]], [n])
        for n in (2, 3, 14, 29)
    ]
    objects = locate(tmp_path, lines, [cue(CAMERAS[0])] * 30).objects
    shades = [read_photo(tmp_path / "out" / found.crop).pixels.mean() for found in objects]
    assert shades == pytest.approx([80, 120, 80, 200], abs=10)


def write_map(path, crs, transform):
    pixels = np.zeros((3, 200, 300), np.uint8)
    pixels[0, 100:145, 200:220] = 255
    with rasterio.open(
        path, "w", width=300, height=200, count=3, dtype="uint8", crs=crs, transform=transform
    ) as file:
        file.write(pixels)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32733", Affine(0.1, 0, 500_000, 0, -0.1, 7_000_000)),
        ("EPSG:32617", Affine(0.08, 0.06, 400_000, 0.06, -0.08, 3_200_000)),
        ("EPSG:3857", Affine(0.2, 0, 1_000_000, 0, -0.2, 8_399_738)),  # twice life size at 60 north
        ("EPSG:2263", Affine(0.32808, 0, 990_000, 0, -0.32808, 200_000)),  # feet
        ("EPSG:4326", Affine(8.983e-7, 0, 179.9999, 0, -9.044e-7, 0)),
    ],
)
def test_a_map_in_any_crs_gives_true_places_and_sizes(tmp_path, crs, transform):
    write_map(tmp_path / "map.tif", crs, transform)
    blocks = [
        line("map.tif", (300, 200), [[200, 100, 220, 145]], window=[150, 0, 150, 200]),
        line("map.tif", (300, 200), [[195, 100, 215, 145]], window=[0, 0, 150, 200]),
    ]
    found, _ = locate(tmp_path, blocks).objects
    x, y = xy(transform, 122.5, 210, offset="ul")
    assert (
        metres(
            [found.lat, found.lon],
            Transformer.from_crs(crs, 4326).transform(*((y, x) if crs == "EPSG:4326" else (x, y))),
        )
        < 0.01
    )
    assert (found.length_m, found.width_m) == pytest.approx((4.5, 2), abs=0.03)
    assert read_photo(tmp_path / "out" / found.crop).pixels[38, 26] == pytest.approx(
        [255, 0, 0], abs=9
    )


def test_an_object_on_two_overlapping_maps_is_one(tmp_path):
    for name, east in (("a.tif", 500_000), ("b.tif", 500_010)):
        write_map(tmp_path / name, "EPSG:32632", Affine(0.1, 0, east, 0, -0.1, 5_200_000))
    blocks = [
        line(name, (300, 200), [[x, 100, x + 20, 145]], window=[])
        for name, x in (("a.tif", 200), ("b.tif", 103))
    ]
    assert [found.sources for found in locate(tmp_path, blocks).objects] == [("a.tif", "b.tif")]


def test_a_raster_without_a_crs_gets_no_position(tmp_path):
    write_map(tmp_path / "map.tif", None, Affine.scale(2))
    summary = locate(tmp_path, [line("map.tif", (300, 200), [[1, 1, 9, 9]], window=[])])
    assert (summary.unlocated, len(summary.notes)) == (1, 1)
