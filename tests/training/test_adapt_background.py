"""Choosing background words, with a detector whose sightings are known."""

from types import SimpleNamespace

import numpy as np
import pytest
import tiny
from adapters import bases

import skysift
from skysift.adapters.words import read_words
from skysift.cli.main import run
from skysift.detections import Detections
from skysift.errors import UsageError
from skysift.pipeline.detector import Detector


class Scripted(Detector):
    """Sees the red square as "cart" and "rust", the blue as "water", and "fog" always at left."""

    def __init__(self):
        pass

    def search(self, find, settings):
        return SimpleNamespace(run=lambda pixels: see(pixels, tuple(find)))


def see(pixels, names):
    boxes = {"fog": [0, 0, 20, 20]}
    for words, colour in zip(
        (("cart", "rust"), ("water", "lake")), tiny.COLOURS.values(), strict=True
    ):
        y, x = np.nonzero((pixels == colour).all(2))
        boxes |= {word: [x.min(), y.min(), x.max() + 1, y.max() + 1] for word in words if len(x)}
    records = [{"label": w, "score": 0.5, "box": boxes[w]} for w in names if w in boxes]
    return Detections.from_records(records, names)


@pytest.fixture
def photos(tmp_path):
    return tiny.squares(tmp_path / "photos").parent


def test_only_words_that_are_steady_and_are_not_the_classes_stay(photos, tmp_path):
    (photos / "broken.jpg").write_bytes(b"no picture")
    candidates, out = ["snow", "fog", "rust", "golf carts", "water", "lake"], tmp_path / "words.txt"
    judged = skysift.background_words(
        [photos], "cart", out, model=Scripted(), candidates=candidates, count=1
    )
    assert {own.word: own.dropped for own in judged} == {
        "water": None,
        "lake": "is not among the best 1",
        "snow": "is rarely seen",
        "fog": "is not seen steadily",
        "rust": "falls on your classes",
        "golf carts": "names the class cart",
    }
    assert (judged[0].seen, judged[0].steady, judged[0].confused) == (0.8, 1, 0)
    assert read_words(out) == ["water"]
    with pytest.raises(UsageError, match="your edits"):
        skysift.background_words([photos], "cart", out, model=Scripted())


def test_the_command_lists_every_candidate(photos, tmp_path, capsys):
    (tmp_path / "mine.txt").write_text("road\ncars\n")
    files = ["--candidates", tmp_path / "mine.txt", "--out", tmp_path / "words.txt"]
    call = ["background", photos, "--find", "car", "--model", bases.owl(tmp_path / "owl"), *files]
    assert run(list(map(str, call))) == 0
    assert "of 2 words" in capsys.readouterr().out
    listing = (tmp_path / "words.txt").read_text()
    assert "road" in listing and "names the class car" in listing
