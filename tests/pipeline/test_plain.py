import fields
import numpy as np
import pytest
from jobs.standin import BLUE, Rectangles

import skysift
from skysift.boxes import iou
from skysift.pipeline.plain import is_plain


def water(width, height):
    """A slow change of light, and a sensor's noise."""
    light = np.linspace(90, 160, width)[:, None]
    return (light + np.random.default_rng(0).normal(0, 2, (height, width, 3))).astype(np.uint8)


@pytest.mark.parametrize("channel", range(3))
@pytest.mark.parametrize(("x", "y"), [(0, 0), (151, 77), (295, 197)])
def test_a_faint_speck_in_one_colour_keeps_its_tile(channel, x, y):
    pixels = water(301, 203)
    assert is_plain(pixels)
    pixels[y : y + 6, x : x + 6, channel] += 20
    assert not is_plain(pixels)


def test_only_the_tile_with_the_person_and_the_whole_view_are_scored():
    pixels, detector = water(4000, 2250), Rectangles()
    pixels[1700:1712, 3500:3512] = BLUE
    assert detector.detect(pixels, "person").boxes.tolist() == [[3500, 1700, 3512, 1712]]
    assert detector.calls == 2


@pytest.mark.parametrize("across", [12, 28, 56])
@pytest.mark.parametrize("ground", ["grass", "snow"])
def test_starter_finds_a_lone_person_half_a_metre_across(ground, across, data, tmp_path):
    """At 56 px the photo is halved, and on snow the other tiles are skipped."""
    field = fields.grass(data) if ground == "grass" else fields.snow()
    *_, person = fields.people(data)
    box = fields.photograph(tmp_path / "a.jpg", field, person, across, (3011, 1503))
    found = skysift.load("starter", device="cpu").detect(tmp_path / "a.jpg", "person")
    assert len(found) == 1 and iou(found.boxes[0], box) > 0.5
