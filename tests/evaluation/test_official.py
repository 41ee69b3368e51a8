"""A case worked out on paper for each rule of the official protocols."""

import numpy as np
import pytest
from evaluation import labelled as made
from evaluation.labelled import found, memory
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import skysift
from skysift.evaluation.official import score_uavdt, score_visdrone

CAR = ("car", 800, 800, 20, 20)


def survives(box, *regions, scorer=score_visdrone, **options):
    """A false alarm above the only hit halves AP, unless it is deleted."""
    dataset = memory([CAR, *(("ignore", *region) for region in regions)], **options)
    return {0.5: True, 1: False}[scorer(dataset, [found(("car", *box, 0.9), (*CAR, 0.8))]).ap]


def test_rule_1_regions_make_one_mask_with_both_ends_filled():
    # Columns 10 to 14 are painted. A box at x = 9 of width 10 has 10 to 19: half of them.
    assert not survives((9, 10, 10, 10), (10, 1, 4, 50))
    assert survives((10, 10, 10, 10), (10, 1, 4, 50))
    # Three columns from each of two regions add up; the same three twice do not.
    assert not survives((9, 10, 10, 10), (10, 1, 2, 50), (16, 1, 2, 50))
    assert survives((9, 10, 10, 10), (10, 1, 2, 50), (10, 1, 2, 50))
    # A height of 0 is raised to 1, which paints rows 10 and 11.
    assert not survives((10, 9, 10, 4), (1, 10, 50, 0))
    # The mask ends with the picture: 10 of the box's 30 columns.
    assert survives((990, 10, 30, 10), (980, 1, 100, 50))


def test_rule_2_boxes_are_rounded_to_be_tested_but_not_to_be_matched():
    # Columns up to 14 are painted. 8.5 rounds to 9, leaving 5 of 10; 9.5 to 10, leaving 4.
    assert not survives((9.49, 10, 10, 10), (1, 1, 13, 50))
    assert survives((9.5, 10, 10, 10), (1, 1, 13, 50))
    # A width of 10.5 rounds to 11, not to the even 10, so 5 columns are under half.
    assert survives((9, 10, 10.5, 10), (1, 1, 13, 50))
    hidden = memory([CAR, ("car", 5, 5, 10, 10), ("ignore", 1, 1, 50, 50)])
    assert score_visdrone(hidden, [found((*CAR, 0.9))]).ap == 1
    # Shifted by 0.4 of 10 pixels, IoU is 9.6 / 10.4 = 0.92: nine of the ten thresholds.
    dataset = memory([("car", 100, 100, 10, 10), ("ignore", 1, 1, 50, 50)])
    assert score_visdrone(dataset, [found(("car", 100.4, 100, 10, 10, 0.9))]).ap == approx(0.9)


def test_rule_3_the_first_500_lines_that_remain_count_whatever_their_class_or_score():
    dataset, stray = memory([CAR, ("ignore", 1, 1, 50, 50)]), ("bus", 300, 300, 9, 9, 0.1)
    masked = ("bus", 5, 5, 9, 9, 0.1)
    assert score_visdrone(dataset, [found(*[stray] * 499, masked, (*CAR, 0.9))]).ap == 1
    cut = score_visdrone(dataset, [found(*[stray] * 500, (*CAR, 0.9))])
    assert cut.ap == 0
    assert "sort them by falling score" in cut.warnings[0]
    tenth = score_visdrone(dataset, [found(*[stray] * 9, (*CAR, 0.9))])
    assert tenth.recall == {1: 0, 10: 1, 100: 1, 500: 1}


def test_rule_4_by_falling_score_each_claims_its_best_free_box():
    dataset = memory([("car", 0, 0, 100, 10), ("car", 20, 0, 100, 10)])
    # The surer one overlaps the boxes by 0.74 and 0.90 and takes the second, up to IoU 0.9. That
    # leaves the other, an exact copy of the second, the first box at 0.67. At 0.95 it gets the
    # second, behind a false alarm.
    score = score_visdrone(
        dataset, [found(("car", 20, 0, 100, 10, 0.5), ("car", 15, 0, 100, 10, 0.9))]
    )
    assert score.ap == approx((4 * 1 + 5 * 0.5 + 0.25) / 10)
    # Areas have no +1: this IoU is exactly 0.5, which is enough, where +1 would make it 0.6.
    assert score_visdrone(
        memory([("car", 0, 0, 4, 4)]), [found(("car", 0, 0, 2, 4, 1))]
    ).ap == approx(0.1)


def test_rule_5_a_score_0_box_absorbs_its_class_and_is_never_recalled():
    dataset = memory([CAR, ("car*", 0, 0, 100, 100), ("bus", 500, 500, 9, 9)])
    inside = [("car", 10, 10, 9, 9, 0.95), ("car", 30, 30, 9, 9, 0.9), ("bus", 10, 10, 9, 9, 0.9)]
    score = score_visdrone(dataset, [found(*inside, (*CAR, 0.8), ("bus", 500, 500, 9, 9, 0.8))])
    # Cars: full precision at half recall. Buses: half precision at full recall.
    assert score.class_ap == {"car": 0.5, "bus": 0.5}
    assert [own.recall for own in score.classes.values()] == [0.5, 1]
    # Seven tenths inside: absorbed at the five thresholds up to 0.7, a false alarm above.
    partly = score_visdrone(dataset, [found(("car", 93, 0, 10, 10, 0.9), (*CAR, 0.8))])
    assert partly.class_ap["car"] == approx((5 * 0.5 + 5 * 0.25) / 10)


def test_rule_6_a_car_on_others_is_a_false_alarm(tmp_path):
    made.visdrone(tmp_path / "set", {"a": []})
    made.write(tmp_path / "set/annotations/a.txt", "10,10,20,20,0,11,0,0\n90,10,20,20,1,4,0,0")
    made.write(
        tmp_path / "results/a.txt",
        "10,10,20,20,0.95,11,-1,-1\n10,10,20,20,0.9,4,-1,-1\n90,10,20,20,0.8,4,-1,-1",
    )
    result = skysift.evaluate(
        tmp_path / "set", predictions=tmp_path / "results", protocol="visdrone"
    )
    assert result.score.class_ap == {"car": 0.5}
    assert result.score.recall[1] == 0


def test_rule_7_ap_is_the_exact_area_under_the_envelope():
    cars = [("car", 50 * index, 0, 20, 20) for index in range(4)]
    stray = ("car", 500, 500, 20, 20)
    ranked = [cars[0], stray, stray, cars[1], cars[2]]
    score = score_visdrone(
        memory(cars), [found(*((*row, 1 - i / 10) for i, row in enumerate(ranked)))]
    )
    # Precision at the hits is 1, 2/4 and 3/5; the envelope lifts the second to 3/5.
    assert score.ap == approx((1 + 0.6 + 0.6) / 4)


def test_rule_8_a_class_weighs_as_many_images_as_still_hold_it():
    bus, hidden = ("bus", 500, 500, 20, 20), [("bus", 5, 5, 9, 9), ("ignore", 1, 1, 50, 50)]
    dataset = memory([CAR, bus, ("bus", 600, 600, 20, 20)], [CAR], [CAR, *hidden])
    score = score_visdrone(dataset, [found((*CAR, 0.9))] * 3)
    assert (score.ap, score.recall[500], score.ap_class_mean) == (0.75, 0.75, 0.5)


@given(st.integers(0, 10_000))
def test_the_mask_equals_one_painted_pixel_by_pixel(seed):
    random = np.random.default_rng(seed)
    regions, boxes = random.integers(0, 25, (4, 4)), random.uniform(0, 30, (30, 4)).round(1)
    mask = np.zeros((41, 31))  # Indexed from 1, like the toolkit's.
    for x, y, width, height in np.maximum(regions, 1):
        mask[y : y + height + 1, x : x + width + 1] = 1
    left = [
        index
        for index, (x, y, w, h) in enumerate(np.maximum(np.floor(boxes + 0.5), 1).astype(int))
        if mask[y + 1 : y + h + 1, x + 1 : x + w + 1].sum() / (w * h) < 0.5
    ]
    dataset = memory([CAR, *(("ignore", *region) for region in regions)], size=(30, 40))
    score = score_visdrone(dataset, [found(*(("car", *box, i) for i, box in enumerate(boxes)))])
    assert sorted(score.matches.found.scores) == left


def test_sizes_are_scored_apart():
    small, large = ("car", 0, 0, 10, 10), ("car", 100, 100, 200, 200)
    strays = [("car", 500, 500, 50, 50, 0.9), ("car", 500, 500, 10, 10, 0.8)]
    score = score_visdrone(memory([small, large]), [found(*strays, (*large, 0.7), (*small, 0.6))])
    assert (score.ap_small, score.ap_medium, score.ap_large) == (0.5, None, 1)


def test_uavdt_merges_classes_and_matches_at_0_7():
    dataset = memory([("car", 0, 0, 100, 10), ("bus", 200, 0, 100, 10)])
    score = score_uavdt(
        dataset, [found(("bus", 0, 0, 70, 10, 0.9), ("vehicle", 200, 0, 69, 10, 0.8))]
    )
    assert (score.class_ap, score.ap50, score.ap75) == ({"vehicle": 0.5}, 1, 0)


def test_uavdt_pools_frames_without_a_cap():
    first = found(*[("car", 5, 5, 9, 9, 0.9)] * 998, (*CAR, 0.2))
    # The hits come 1st and 1,000th of all frames' detections.
    assert score_uavdt(memory([CAR], [CAR]), [first, found((*CAR, 1))]).ap == approx(
        (1 + 0.002) / 2
    )


def test_uavdt_removes_only_detections_strictly_inside_one_region():
    region = (10, 10, 50, 50)
    assert not survives((11, 11, 48, 48), region, scorer=score_uavdt)
    assert survives((10, 11, 20, 20), region, scorer=score_uavdt)
    assert survives((50, 20, 20, 20), region, (55, 10, 50, 50), scorer=score_uavdt)
    covered = ("car", 20, 20, 9, 9)
    dataset = memory([CAR, covered, ("ignore", *region)])
    assert score_uavdt(dataset, [found((*CAR, 0.9), (*covered, 0.9))]).ap == 0.5


@pytest.mark.parametrize("sequence", ["M0209", "M0801"])
def test_uavdt_reads_no_regions_for_two_sequences(sequence):
    assert survives((20, 20, 9, 9), (10, 10, 50, 50), scorer=score_uavdt, sequence=sequence)


def test_real_uavdt_truth_against_itself(data, tmp_path):
    assert skysift.evaluate(data / "uavdt", predictions=data / "uavdt").score.ap == approx(1)
    for file in (data / "uavdt/GT").glob("*_gt_whole.txt"):
        rows = [",".join([*line.split(",")[:6], "1"]) for line in file.read_text().splitlines()]
        made.write(tmp_path / f"{file.name[:5]}.txt", "\n".join(rows))
    result = skysift.evaluate(data / "uavdt", predictions=tmp_path, protocol="uavdt")
    # All is found but one car of M0403, which spends 22 frames inside an ignored region.
    assert result.score.ap == approx(1 - 22 / (1062 + 790 + 31403))
    assert result.score.warnings[0].startswith("22 true boxes lie inside ignored regions")
