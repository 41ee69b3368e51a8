import numpy as np
import pytest
from PIL import Image
from pyproj import Transformer

from skysift.demo import scene as scenes
from skysift.demo.camera import ORIGIN, Camera, photograph
from skysift.demo.flight import render_flight, true_boxes
from skysift.errors import UsageError


def test_a_seed_gives_the_same_files_and_another_seed_other_cars(tmp_path):
    first, again, other = (render_flight(tmp_path / name, seed=int(name == "c")) for name in "abc")
    assert [path.read_bytes() for path in first.photos] == [
        path.read_bytes() for path in again.photos
    ]
    assert first.scene.cars != other.scene.cars


@pytest.mark.parametrize("pitch", [-90, -60])
def test_the_photos_record_their_pose_and_say_they_are_synthetic(tmp_path, pitch):
    flight = render_flight(tmp_path, pitch=pitch)
    plane = f"+proj=aeqd +lat_0={ORIGIN[0]} +lon_0={ORIGIN[1]} +ellps=WGS84"
    to_metres = Transformer.from_crs("EPSG:4326", plane).transform
    assert len(flight.shots) == 6
    for shot in flight.shots:
        image = Image.open(shot.path)
        gps = image.getexif().get_ifd(0x8825)
        lat, lon = (np.array(gps[tag], float) @ [1, 1 / 60, 1 / 3600] for tag in (2, 4))
        assert to_metres(lat, lon) == pytest.approx((shot.camera.east, shot.camera.north), abs=0.01)
        xmp = image.getxmp()["xmpmeta"]["RDF"]["Description"]
        assert float(xmp["GimbalYawDegree"]) == shot.camera.yaw
        assert float(xmp["GimbalPitchDegree"]) == pitch
        assert "Synthetic" in image.getexif()[0x010E]
        assert 40 < np.median((shot.boxes[:, 2:] - shot.boxes[:, :2]).max(axis=1)) < 70
    places = [(car.east, car.north) for car in flight.scene.cars]
    assert np.transpose(to_metres(*flight.positions.T)) == pytest.approx(np.array(places), abs=0.01)


@pytest.mark.parametrize("camera", [Camera(0, 0, 70, 30), Camera(-20, -35, 60, 25, -60, 10)])
def test_true_boxes_are_where_the_cars_are_painted(monkeypatch, camera):
    scene = scenes.render_scene()
    monkeypatch.setattr(scenes, "_park", lambda scene, car: None)
    empty = scenes.render_scene()
    full, bare = (photograph(ground, camera, np.random.default_rng(0)) for ground in (scene, empty))
    changed = np.abs(full.astype(int) - bare).max(axis=2) > 12
    boxes, cars = true_boxes(scene, camera)
    assert len(cars) == len(scene.cars)
    for x1, y1, x2, y2 in boxes.round().astype(int):
        assert changed[y1:y2, x1:x2].mean() > 0.45
    for x1, y1, x2, y2 in boxes.round().astype(int) + np.array(
        [-12, -12, 12, 12]
    ):  # with the shadow
        changed[y1:y2, x1:x2] = False
    assert not changed.any()


def test_a_pitch_that_would_show_the_sky_is_refused(tmp_path):
    with pytest.raises(UsageError, match="-90 to -50"):
        render_flight(tmp_path, pitch=-10)
