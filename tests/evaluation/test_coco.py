import json
from dataclasses import replace

import numpy as np
import pytest
from evaluation import labelled as made
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import skysift
from skysift.datasets.build import extents
from skysift.datasets.read import read_dataset
from skysift.evaluation.coco import score_coco
from skysift.evaluation.compare import Rescorer
from skysift.evaluation.official import score_uavdt, score_visdrone


def assert_equals_pycocotools(score, truth, results):
    run = COCOeval(truth, truth.loadRes(results), "bbox")
    run.params.maxDets = list(score.recall)
    run.evaluate()
    run.accumulate()

    def mean(values):
        return pytest.approx(values[values >= 0].mean(), abs=1e-9) if (values >= 0).any() else None

    precision, recall = run.eval["precision"][..., -1], run.eval["recall"]
    whole = precision[..., 0]
    assert [score.ap, score.ap50, score.ap75] == [mean(whole), mean(whole[0]), mean(whole[5])]
    by_size = [mean(precision[..., size]) for size in (1, 2, 3)]
    assert [score.ap_small, score.ap_medium, score.ap_large] == by_size
    assert list(score.recall.values()) == [mean(own) for own in recall[:, :, 0].T]
    for index, key in enumerate(run.params.catIds):
        assert score.class_ap.get(truth.cats[key]["name"]) == mean(whole[..., index])
    # Our own matching, which comparisons and reports use, must agree as well.
    assert Rescorer(score).ap(np.ones((1, len(score.dataset.samples))))[0] == mean(whole)


def as_results(predictions, image_ids, class_ids):
    return [
        {"image_id": image, "category_id": class_ids[label], "bbox": box, "score": score}
        for image, found in zip(image_ids, predictions, strict=True)
        for label, box, score in zip(
            found.labels, extents(found.boxes).tolist(), found.scores.tolist(), strict=True
        )
    ]


def as_coco(dataset):
    rows = [
        {"image_id": image, "bbox": box, "category_id": index, "iscrowd": crowd, "area": area}
        for image, truth in enumerate(sample.truth for sample in dataset.samples)
        for box, index, crowd, area in zip(extents(truth.boxes).tolist(), *truth[1:], strict=True)
    ]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": index} for index in range(len(dataset.samples))],
        "categories": [{"id": index, "name": name} for index, name in enumerate(dataset.classes)],
        "annotations": [{"id": key, **row} for key, row in enumerate(rows, 1)],
    }
    truth.createIndex()
    return truth


def check(dataset, predictions, cap=500):
    ids = {name: index for index, name in enumerate(dataset.classes)}
    results = as_results(predictions, range(len(predictions)), ids)
    assert_equals_pycocotools(score_coco(dataset, predictions, cap), as_coco(dataset), results)


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.sampled_from([3, 500]))
def test_equals_pycocotools_among_crowds_and_ties(seed, cap):
    dataset, predictions = made.crowded(seed)
    check(dataset, [replace(found, scores=found.scores.round(1)) for found in predictions], cap)


@pytest.mark.parametrize(
    "name",
    ["coco-mini/annotations/instances_val2017.json", "nwpu-vhr10/annotations/instances_val.json"],
)
def test_equals_pycocotools_on_real_files(data, name, tmp_path):
    dataset = read_dataset(data / name)
    ids = {name: key for key, name in dataset.class_ids.items()}
    results = as_results(made.noisy(dataset, 0), [sample.id for sample in dataset.samples], ids)
    file = made.write(tmp_path / "results.json", json.dumps(results))
    score = skysift.evaluate(data / name, predictions=file).score
    assert 0.1 < score.ap < 0.9
    assert_equals_pycocotools(score, COCO(data / name), str(file))


def test_equals_pycocotools_on_real_visdrone(data):
    dataset = read_dataset(data / "VisDrone2019-DET-val")
    dataset = replace(dataset, samples=dataset.samples[::6])
    check(dataset, made.noisy(dataset, 0))


def test_matching_in_blocks_changes_nothing(monkeypatch):
    monkeypatch.setattr("skysift.evaluation.matching._ROWS_AT_ONCE", 30)
    monkeypatch.setattr("skysift.evaluation.matching._PAIRS_AT_ONCE", 7)
    check(*made.crowded(0, images=20))


def test_case_27_the_cap_is_the_one_asked_for():
    rows = [("car", 20 * (i % 20), 20 * (i // 20), 10, 10) for i in range(200)]
    dataset, perfect = made.memory(rows), [made.found(*((*row, 0.9) for row in rows))]
    score = score_coco(dataset, perfect)
    assert (score.ap, score.max_detections, score.recall[100]) == (pytest.approx(1), 500, 0.5)
    assert score_coco(dataset, perfect, 100).ap == pytest.approx(51 / 101)


@pytest.mark.parametrize("scorer", [score_coco, score_visdrone, score_uavdt])
@settings(max_examples=10)
@given(seed=st.integers(0, 10_000))
def test_the_order_of_images_and_boxes_changes_nothing(scorer, seed):
    dataset, _ = made.crowded(seed)
    random = np.random.default_rng(seed)
    predictions = [replace(p, scores=random.random(len(p))) for p in made.noisy(dataset, seed)]

    def shuffled(sample):
        rows = random.permutation(len(sample.boxes))
        columns = {name: getattr(sample, name)[rows] for name in ("boxes", "classes", "crowd")}
        return replace(sample, **columns)

    order = random.permutation(len(predictions))
    mixed = replace(dataset, samples=[shuffled(dataset.samples[index]) for index in order])
    jumbled = [predictions[index][random.permutation(len(predictions[index]))] for index in order]
    assert 0 < scorer(dataset, predictions).ap == pytest.approx(scorer(mixed, jumbled).ap)


@pytest.mark.parametrize("scorer", [score_coco, score_visdrone, score_uavdt])
def test_nothing_found_is_zero_and_nothing_to_find_is_an_error(scorer):
    score = scorer(made.memory([("car", 1, 1, 9, 9)]), [made.found()])
    assert (score.ap, score.ap_small, score.ap_large) == (0, 0, None)
    with pytest.raises(skysift.UsageError, match="no true box"):
        scorer(made.memory([]), [made.found(("car", 1, 1, 9, 9, 0.5))])
    with pytest.raises(skysift.UsageError, match="'boat' is not a class"):
        scorer(made.memory([("car", 1, 1, 9, 9)]), [made.found(("boat", 1, 1, 9, 9, 0.5))])
