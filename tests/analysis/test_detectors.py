"""The figures that need only detections, drawn for stand-ins whose behaviour is known."""

from dataclasses import replace

import numpy as np
import pytest
from jobs.standin import BLUE, Rectangles, ground, paint
from PIL import Image

from skysift.analysis.detections import analyze_detections
from skysift.analysis.shift import analyze_shift
from skysift.datasets.dataset import Dataset, Sample
from skysift.errors import InputError

CARS = [(20, 20, 30, 30), (61, 20, 81, 40), (120, 20, 160, 60)]
PERSON = (200, 100, 210, 110)


class Altered(Rectangles):
    """`change` gives each logit from the box's left edge and the logit as it was."""

    def __init__(self, change):
        super().__init__()
        self.change = change

    def run(self, *given):
        boxes, logits = super().run(*given)
        return boxes, np.where(logits > 0, self.change(boxes[..., :1]), logits).astype(np.float32)


@pytest.fixture
def street(tmp_path):
    """The third car is labelled as a crowd, and the person as a car."""
    path = tmp_path / "$\\x{$.png"
    Image.fromarray(paint(paint(ground(256, 128), CARS), [PERSON], BLUE)).save(path)
    boxes = np.array([*CARS, PERSON], float)
    crowd = np.array([False, False, True, False])
    only = Sample(path, 256, 128, boxes, np.zeros(4, int), crowd, boxes[:0], "")
    names = "$\\car{$", "person"
    return Dataset("street", names, dict(zip(names, ("car", "person"), strict=True)), [only])


def test_shift_of_detectors_that_do_and_do_not_depend_on_phase(street, tmp_path):
    wavering = Altered(lambda left: np.where(left % 2, np.log(0.6 / 0.4), np.log(0.9 / 0.1)))
    blind = Altered(lambda left: np.where(left % 2, -9, np.log(0.8 / 0.2)))
    result = analyze_shift(street, [Rectangles(), wavering, blind], tmp_path, find="car")
    steady, wavering, blind = result.numbers["models"]
    assert (steady["objects"], steady["mean"], steady["lost"]) == (3, 0, 0)
    assert (wavering["mean"], wavering["lost"]) == (pytest.approx(0.3), 0)
    assert (blind["objects"], blind["mean"], blind["lost"]) == (2, pytest.approx(0.8), 1)
    assert [size["objects"] for size in blind["by_size"].values()] == [1, 0, 1, 0]


def test_side_by_side_counts_mistakes_and_marks_where_models_differ(street, tmp_path):
    short_sighted = Altered(lambda left: np.where(left == 61, -9, 3))
    nothing = Altered(lambda left: -9 + 0 * left)
    result = analyze_detections(street, [Rectangles(), short_sighted], tmp_path)
    (row,) = result.numbers["by_image"]
    assert row["models"] == [
        {"hits": 2, "missed": 1, "false_alarms": 1},
        {"hits": 1, "missed": 2, "false_alarms": 1},
    ]
    assert row["highlight"] == [39, 14, 103, 46]
    alone = analyze_detections(street, nothing, tmp_path, names=street.samples[0].path.name)
    assert alone.numbers["by_image"][0]["models"] == [{"hits": 0, "missed": 3, "false_alarms": 0}]


def test_a_box_in_an_ignored_region_is_no_false_alarm(street, tmp_path):
    street.samples[0] = replace(street.samples[0], ignored=np.array([[204.0, 90, 256, 128]]))
    (counts,) = analyze_detections(street, Rectangles(), tmp_path).numbers["models"]
    assert (counts["hits"], counts["false_alarms"]) == (2, 0)


def test_an_empty_picture_is_drawn(street, tmp_path):
    only = street.samples[0]
    Image.fromarray(ground(256, 128)).save(only.path)
    empty = {key: getattr(only, key)[:0] for key in ("boxes", "classes", "crowd")}
    street.samples[0] = replace(only, **empty)
    (counts,) = analyze_detections(street, Rectangles(), tmp_path).numbers["models"]
    assert counts == {"name": "rectangles", "hits": 0, "missed": 0, "false_alarms": 0}


@pytest.mark.parametrize("analyze", [analyze_shift, analyze_detections])
def test_a_damaged_photo_is_named(analyze, street, tmp_path):
    street.samples[0].path.write_bytes(b"nothing")
    with pytest.raises(InputError, match=r"\.png: "):
        analyze(street, [Rectangles()], tmp_path)
