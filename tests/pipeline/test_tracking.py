import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jobs.standin import ground

from skysift.detections import Detections
from skysift.pipeline.motion import camera_motion, thumbnail
from skysift.pipeline.tracking import Tracker


def at(*centres, label=0):
    boxes = np.tile(np.array(centres, float).reshape(-1, 2), 2) + np.array([-15, -8, 15, 8])
    return Detections(boxes, np.full(len(boxes), 0.3), np.full(len(boxes), label), ("car", "van"))


def follow(frames, rate=30):
    tracker = Tracker()
    return [tracker.update(found, number / rate, None) for number, found in enumerate(frames)]


@given(st.floats(-4, 4), st.floats(0.95, 1.05), st.integers(-200, 200), st.integers(-100, 100))
def test_camera_motion_recovers_a_known_warp(degrees, zoom, x, y):
    fine, coarse = (cv2.resize(ground(*size), (960, 540)) for size in ((320, 180), (120, 68)))
    before = cv2.addWeighted(fine, 0.5, coarse, 0.5, 0)  # Real ground has detail at every scale.
    warp = cv2.getRotationMatrix2D((480, 270), degrees, zoom) + np.array([[0, 0, x], [0, 0, y]])
    after = cv2.warpAffine(before, warp, (960, 540), borderMode=cv2.BORDER_REPLICATE)
    a, b, *shift = camera_motion(thumbnail(before), thumbnail(after), 960)
    for point in ((300, 200), (700, 400)):
        moved = complex(a, b) * complex(*point) + complex(*shift)
        assert [moved.real, moved.imag] == pytest.approx(warp @ [*point, 1], abs=2)


def test_no_motion_is_made_up_for_a_blank_picture_or_a_cut():
    one, other, blank = ground(640, 360), ground(640, 360, 1), np.zeros((360, 640, 3), np.uint8)
    for before, after in ((blank, blank), (one, blank), (one, other)):
        assert camera_motion(thumbnail(before), thumbnail(after), 640) is None


def test_cars_that_pass_each_other_keep_their_tracks():
    keys = follow(at((12 * n, 100), (360 - 12 * n, 103)) for n in range(30))
    assert keys == [[1, 2]] * 30


@pytest.mark.parametrize(("hidden", "same"), [(45, True), (75, False)])
def test_a_car_is_known_again_after_a_short_bridge_only(hidden, same):
    keys = follow(at() if 20 <= n < 20 + hidden else at((5 * n, 100)) for n in range(100))
    assert (keys[0] == keys[-1]) == same


def test_a_missed_car_does_not_leap_to_a_stray_box_beside_it():
    keys = follow(at((100, 116) if n == 10 else (100, 100)) for n in range(14))
    assert keys == [[1]] * 10 + [[2]] + [[1]] * 3


def test_a_label_that_wavers_is_one_track():
    assert follow(at((2 * n, 100), label=n % 2) for n in range(10)) == [[1]] * 10


@given(st.integers(0, 1000))
def test_noisy_traffic_with_missed_boxes_is_counted_exactly(seed):
    random, tracker, owners = np.random.default_rng(seed), Tracker(), set()
    starts = np.array([(x, y) for x in range(0, 250, 50) for y in range(0, 120, 24)])
    speeds = np.column_stack([random.uniform(-6, 6, 5)[starts[:, 1] // 24], np.zeros(25)])
    for number in range(25):
        cars = random.permutation(25)[: 25 if number < 3 else 21]
        centres = (starts + speeds * number + random.normal(0, 1, (25, 2)))[cars]
        owners.update(zip(cars, tracker.update(at(*centres), number / 30, None), strict=True))
    assert len(owners) == len(tracker.ids()) == 25


def test_case_23_tracks_that_have_ended_leave_nothing_behind():
    tracker, sizes = Tracker(), []
    for number in range(1200):
        tracker.update(at((100 * (number // 5), 0)), number / 30, None)
        if number in (199, 1199):
            sizes.append(len(pickle.dumps(tracker)))
    assert max(tracker.ids().values()) == 240
    assert sizes[1] <= sizes[0] + 8
