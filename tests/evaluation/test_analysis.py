"""Comparisons, thresholds, mistakes and the report."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from evaluation import labelled as made
from evaluation.labelled import found, memory, write
from hypothesis import given, settings
from hypothesis import strategies as st

import skysift
from skysift import UsageError
from skysift.evaluation.coco import score_coco
from skysift.evaluation.compare import Rescorer, compare
from skysift.evaluation.mistakes import find_mistakes
from skysift.evaluation.official import score_uavdt, score_visdrone
from skysift.evaluation.report import write_report
from skysift.evaluation.thresholds import fit_thresholds, load_thresholds, save_thresholds


@pytest.mark.parametrize("scorer", [score_coco, score_visdrone, score_uavdt])
@settings(max_examples=10)
@given(seed=st.integers(0, 10_000))
def test_a_redraw_scores_like_a_dataset_with_those_copies(scorer, seed):
    dataset, predictions = made.crowded(seed)
    drawn = np.random.default_rng(seed).integers(6, size=6)
    copied = replace(dataset, samples=[dataset.samples[index] for index in drawn])
    expected = scorer(copied, [predictions[index] for index in drawn]).ap
    copies = np.bincount(drawn, minlength=6)[None]
    assert Rescorer(scorer(dataset, predictions)).ap(copies)[0] == pytest.approx(expected)


def test_a_gain_is_told_from_noise():
    dataset, _ = made.crowded(0, images=40)
    fair, twin, sharp = (
        score_coco(dataset, made.noisy(dataset, seed, error))
        for seed, error in [(1, 0.08), (2, 0.08), (3, 0.03)]
    )
    gain, noise = compare(fair, sharp, resamples=200), compare(fair, twin, resamples=200)
    assert 0 < gain.low < gain.ap == sharp.ap - fair.ap < gain.high
    assert noise.low < 0 < noise.high
    assert (gain.clear, noise.clear) == (True, False)
    assert compare(fair, sharp, resamples=200) == gain
    with pytest.raises(UsageError, match="same images"):
        compare(fair, score_visdrone(dataset, made.noisy(dataset, 1)))


def test_copies_of_a_frame_do_not_narrow_the_interval():
    dataset, _ = made.crowded(0, images=12)
    longer = replace(dataset, samples=[sample for sample in dataset.samples for _ in range(5)])
    runs = [made.noisy(dataset, seed) for seed in (1, 2)]
    runs = [[replace(p, scores=p.scores + 1e-6 * i) for i, p in enumerate(run)] for run in runs]
    once = compare(*(score_coco(dataset, run) for run in runs), resamples=100)
    often = compare(
        *(score_coco(longer, [own for own in run for _ in range(5)]) for run in runs), resamples=100
    )
    assert (often.resampled, often.units) == ("sequences", 12)
    assert (often.low, often.high) == pytest.approx((once.low, once.high), abs=0.005)


CARS = [("car", 50 * index, 0, 20, 20) for index in range(3)]
STRAY = ("car", 500, 500, 20, 20)


def test_thresholds_give_the_best_f1_and_never_part_equal_scores():
    dataset = memory([*CARS, ("bus", 0, 100, 9, 9)])
    rows = [(*CARS[0], 0.9), (*CARS[1], 0.6), (*STRAY, 0.4), (*STRAY, 0.3), (*STRAY, 0.2)]
    assert fit_thresholds(score_coco(dataset, [found(*rows, (*CARS[2], 0.1))])) == {"car": 0.5}
    tied = [(*CARS[0], 0.9), (*CARS[1], 0.5), *[(*STRAY, 0.5)] * 9]
    assert fit_thresholds(score_coco(dataset, [found(*tied)])) == {"car": 0.7}


def test_thresholds_are_found_again_by_name_or_prompt(tmp_path):
    file = tmp_path / "thresholds.json"
    save_thresholds(file, {"motor": 0.2, "people": 0.3}, {"people": "person"})
    assert load_thresholds(file) == {"motor": 0.2, "people": 0.3}
    asked = ["Motorcycle", "person", "boat"]
    assert load_thresholds(file, asked) == {"Motorcycle": 0.2, "person": 0.3}
    assert load_thresholds(write(tmp_path / "own.json", '\ufeff{"car": 0.4}')) == {"car": 0.4}
    with pytest.raises(UsageError, match="has thresholds for motor, people, not boat"):
        load_thresholds(file, ["boat"])
    with pytest.raises(UsageError, match="'car' must be a number from 0 to 1"):
        load_thresholds(write(file, '{"car": 40}'))
    with pytest.raises(UsageError, match="has format 2"):
        load_thresholds(write(file, '{"format": 2, "thresholds": {"car": 0.4}}'))


def test_confusion_tells_wrong_names_from_misses_and_false_alarms():
    bus = ("bus", 0, 100, 20, 20)
    rows = [("bus", *CARS[1][1:], 0.9), (*STRAY, 0.9), (*CARS[0], 0.8), (*bus, 0.8), (*STRAY, 0.1)]
    mistakes = find_mistakes(score_coco(memory([*CARS, bus]), [found(*rows)]))
    assert mistakes.confusion.tolist() == [[1, 1, 1], [0, 1, 0], [1, 0, 0]]
    assert mistakes.per_image(1).tolist() == [4]


@pytest.mark.parametrize("protocol", ["coco", "visdrone", "uavdt"])
def test_the_report_stands_alone_and_keeps_names_as_text(protocol, tmp_path):
    name = '<img src="x">'
    scene = {"a": [(name, 10, 20, 30, 40)], "b": [(name, 5, 5, 9, 9)]}
    document = made.coco_content(scene, ids=[(name, 1)])
    labels = made.coco(tmp_path / "set.json", tmp_path, document, scene)
    hit = {"image_id": 0, "category_id": 1, "bbox": [10, 20, 30, 40], "score": 0.9}
    files = [write(tmp_path / "none.json", "[]"), write(tmp_path / "one.json", json.dumps([hit]))]
    results = [skysift.evaluate(labels, predictions=file, protocol=protocol) for file in files]
    write_report(tmp_path / "report.html", results)
    page = (tmp_path / "report.html").read_text()
    assert name not in page
    assert "&lt;img src=" in page
    assert all(link.startswith(("#", "data:")) for link in re.findall('(?:href|src)="(.*?)"', page))
    assert page.count("data:image/jpeg") == 2
    assert f"{results[1].score.ap:+.3f} AP" in page
    assert "1 found, 0 false, 0 missed" in page


def test_the_report_takes_a_file_name_that_is_not_utf8(tmp_path):
    dataset = made.memory([("car", 10, 20, 30, 40)])
    result = skysift.evaluate(dataset, predictions=write(tmp_path / "none.json", "[]"))
    write_report(tmp_path / "report.html", [replace(result, name="v\udcf6gel.json")])
    assert "v?gel.json" in (tmp_path / "report.html").read_text()
