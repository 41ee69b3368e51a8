import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from skysift.analysis.datasets import _foreground, analyze_datasets
from skysift.analysis.inputs import spaced
from skysift.cli.main import run
from skysift.datasets.dataset import Dataset, Sample


def sample(boxes, crowd=(), width=200, height=100):
    boxes = np.array(boxes, float).reshape(-1, 4)
    crowd = np.isin(np.arange(len(boxes)), crowd)
    return Sample(None, width, height, boxes, np.zeros(len(boxes), int), crowd, boxes[:0], "")


def test_sizes_and_foreground_of_a_made_up_dataset(tmp_path):
    overlapping = sample([[0, 0, 10, 40], [0, 0, 40, 40], [100, 0, 200, 100]])
    samples = [overlapping, sample([[0, 0, 100, 100]], crowd=[0]), sample([])]
    name = r"_$\nonsense{$ prices" + "\n\udcff"
    result = analyze_datasets(Dataset(name, ("a",), {"a": "a"}, samples), tmp_path)
    (row,) = json.loads((tmp_path / "datasets.json").read_bytes())["datasets"]
    assert (row["name"], row["images"], row["objects"]) == (name, 3, 3)
    assert [row[size] for size in ("small", "medium", "large")] == [1 / 3] * 3
    assert row["side"]["median"] == 40 and sum(row["side"]["counts"]) == 3
    assert row["relative_side"]["median"] == pytest.approx((1600 / 20000) ** 0.5)
    assert row["foreground"]["mean"] == pytest.approx((0.58 + 0.5 + 0) / 3)
    assert Image.open(result.picture).format == "PNG"


@given(st.lists(st.tuples(*[st.integers(0, 19)] * 2, *[st.integers(1, 12)] * 2), max_size=8))
def test_foreground_is_the_share_of_painted_pixels(boxes):
    mask = np.zeros((32, 40))
    for x, y, width, height in boxes:
        mask[y : y + height, x : x + width] = 1
    corners = [[x, y, x + width, y + height] for x, y, width, height in boxes]
    assert _foreground(sample(corners, width=40, height=32)) == pytest.approx(mask.mean())


def test_pictures_are_taken_from_the_whole_dataset():
    assert spaced(range(10), 4) == [0, 2, 5, 7] and spaced(range(3), 9) == [0, 1, 2]


def test_only_an_earlier_figure_is_replaced(squares, tmp_path, capsys):
    call = ["analyze", "datasets", str(squares), "--out"]
    assert run([*call, str(tmp_path)]) == run([*call, str(tmp_path)]) == 0
    assert "6 objects in 4 images" in capsys.readouterr().out
    for name in ("datasets.json", "datasets.png"):
        own = tmp_path / name.replace(".", "-") / name
        own.parent.mkdir()
        own.write_text("[]")
        assert run([*call, str(own.parent)]) == run([*call, str(own / "inside")]) == 2
        assert own.read_text() == "[]" and len(list(own.parent.iterdir())) == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("datasets", "1 to 8 datasets"),
        ("datasets DATA --images 0", "images must be"),
        ("rank starter", "--base"),
        ("rank starter --base starter", "only full and lora"),
        ("rank starter --of weight --layers mlp", "no layer of the backbone has 'mlp'"),
        ("attention DATA --model starter", "no foreground attention"),
        ("attention DATA --model starter --shown 99", "shown must be"),
        ("coverage DATA --model starter", "no SemanticGate"),
        ("coverage DATA --model starter --top 0", "top must be"),
        ("shift DATA --model starter --threshold 0", "threshold must be"),
        ("detections DATA --model starter --name 9.png", "no image with the file name 9.png"),
        ("detections DATA --model starter", "never learned"),
        ("cost starter --size 9000 9000", "each side"),
    ],
)
def test_a_figure_that_cannot_be_drawn_says_why(words, message, squares, tmp_path, capsys):
    words = [str(squares) if word == "DATA" else word for word in words.split()]
    assert run(["analyze", *words, "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_figures_of_labels_and_detections_need_no_torch():
    names = "skysift.analyze_datasets, skysift.analyze_shift, skysift.analyze_detections"
    code = f"import sys, skysift.cli.analyze; {names}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
