from dataclasses import replace

import numpy as np
import pytest
from jobs.standin import BLUE, RED, Rectangles, ground, write_map

from skysift import detect_files
from skysift.demo.camera import Camera, save_photo

SIZE = (3000, 2001)


def needing(finest):
    detector = Rectangles()
    sight = replace(detector.model.card.sight, finest=finest)
    detector.model = replace(detector.model, card=replace(detector.model.card, sight=sight))
    return detector


def search(path, camera, find="person", finest=0.08, **settings):
    """Find one object half a metre across, and say whether the photo was halved for it."""
    pixels = np.full((SIZE[1], SIZE[0], 3), 120, np.uint8)
    side = round(0.5 * camera.focal / camera.height)
    pixels[1500 : 1500 + side, 2200 : 2200 + side] = RED if "car" in find else BLUE
    save_photo(path, pixels, camera)
    detector = needing(finest)
    found = detector.detect(path, find, **settings)
    assert len(found) == 1
    np.testing.assert_allclose(found.boxes[0], [2200, 1500, 2200 + side, 1500 + side], atol=3)
    return max(detector.shapes) == (1504, 1024)


@pytest.mark.parametrize(
    ("height", "pitch", "halved"),
    [(30, -90, True), (60, -90, False), (30, -45, False), (30, 0, False), (8, -90, False)],
)
def test_only_a_photo_that_is_too_fine_everywhere_is_halved(height, pitch, halved, tmp_path):
    assert search(tmp_path / "a.jpg", Camera(0, 0, height, 0, pitch, size=SIZE)) == halved


@pytest.mark.parametrize(("find", "halved"), [("car", True), ("car, person", False)])
def test_a_person_keeps_twice_the_pixels_that_a_car_needs(find, halved, tmp_path):
    camera = Camera(0, 0, 30, 0, size=SIZE)
    assert search(tmp_path / "a.jpg", camera, find, finest=0.04) == halved


@pytest.mark.parametrize("choice", [{"finest": None}, {"tile": 2048}, {"size": 2048}])
def test_an_open_model_or_a_chosen_size_keeps_every_pixel(choice, tmp_path):
    assert not search(tmp_path / "a.jpg", Camera(0, 0, 30, 0, size=SIZE), **choice)


@pytest.mark.parametrize(("find", "shown"), [("car", (128, 64)), ("car, person", (256, 128))])
def test_a_fine_map_is_shrunk_less_for_people(find, shown, tmp_path):
    detector = needing(0.04)
    path = write_map(tmp_path / "a.tif", ground(512, 256), resolution=0.01)
    detect_files(path, find, tmp_path / "out", model=detector)
    assert detector.shapes == {shown}
