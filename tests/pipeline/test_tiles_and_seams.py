import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms

from skysift.boxes import iou
from skysift.errors import UsageError
from skysift.models.card import Card, Sight
from skysift.models.model import Model
from skysift.pipeline import query
from skysift.pipeline.search import Search
from skysift.pipeline.settings import Settings
from skysift.pipeline.suppression import suppress
from skysift.pipeline.tiling import cut, plan
from skysift.vocabulary import Vocabulary

WIDE = Sight(size=128, tile=256, overlap=32, fill=0)
FIXED = Sight(size=256, tile=256, overlap=40, fixed=True, zoom=2.0, fill=0)


class Blobs:
    """Finds the patches of each colour channel as one class, up to a largest size."""

    name = "blobs"

    def __init__(self, largest):
        self.largest = largest

    def batch_size(self, shape):
        return 3

    def run(self, tiles, text, floor):
        boxes, logits = np.zeros((len(tiles), 2000, 4)), np.full((len(tiles), 2000, 1), -20.0)
        for index, tile in enumerate(tiles):
            masks = ((tile[..., channel] > 127).astype(np.uint8) for channel in range(2))
            found = np.vstack([cv2.connectedComponentsWithStats(m)[2][1:, :4] for m in masks])
            found = found[found[:, 2:].max(1, initial=0) <= self.largest]
            boxes[index, : len(found)] = np.hstack([found[:, :2], found[:, :2] + found[:, 2:]])
            logits[index, : len(found)] = 2
        return boxes, logits


def find(boxes, shape, sight=WIDE, largest=10_000, channels=None, **settings):
    pixels = np.zeros((shape[1], shape[0], 3), np.uint8)
    for index, (left, top, right, bottom) in enumerate(boxes):
        pixels[top:bottom, left:right, channels[index] if channels else 0] = 255
    card = Card("test", {}, "", sight, "", 0.5, 0.5, classes=["boat"])
    route = Model("test", card, "", None, {"boat": np.ones(1)}), Blobs(largest)
    return Search(Vocabulary.parse("boat"), lambda _: route, Settings(**settings)).run(pixels)


def assert_found_once(found, boxes, least=0.85):
    assert len(found) == len(boxes)
    assert iou(np.array(boxes)[:, None], found.boxes).max(1).min() > least


@pytest.mark.parametrize("sight", [WIDE, FIXED])
@pytest.mark.parametrize("side", [12, 60, 110])
def test_case_9_an_object_sliding_over_seams_and_corners(sight, side):
    for offset in range(0, 480 - side, 7 if sight is WIDE else 19):
        for top in (20, offset):
            box = [offset, top, offset + side, top + side]
            assert_found_once(find([box], (480, 480), sight), [box])


def test_case_10_a_dinghy_inside_a_boat_that_spans_three_tiles():
    boxes = [[30, 60, 670, 180], [215, 90, 275, 120], [400, 100, 420, 112]]
    assert_found_once(find(boxes, (700, 240), channels=[0, 1, 1]), boxes)


def test_pieces_are_joined_and_neighbours_stay_apart():
    # One pixel high, these vanish from the coarse view, and no tile holds one whole.
    boxes = [[100 + top, top, 500 + top, top + 1] for top in range(10, 100, 8)]
    assert_found_once(find(boxes, (700, 240)), boxes, least=0.999)


def test_the_coarse_pass_finds_what_no_tile_can():
    box = [300, 300, 700, 640]
    found = find([box], (1000, 1000), largest=110)
    assert iou(found.boxes, np.array(box)).max() > 0.95


@pytest.mark.parametrize("settings", [{}, {"tile": "off", "size": 800}, {"tile": 200, "size": 400}])
def test_case_11_twelve_hundred_objects(settings):
    boxes = [[x, y, x + 10, y + 10] for x in range(5, 800, 20) for y in range(5, 600, 20)]
    assert_found_once(find(boxes, (800, 600), **settings), boxes)


def test_case_11_reaching_the_cap_is_reported(monkeypatch, caplog):
    monkeypatch.setattr(query, "MAX_CANDIDATES", 3)
    assert len(find([[x, 0, x + 5, 5] for x in range(0, 50, 10)], (64, 64))) == 3
    assert "over 3 candidates" in caplog.text


@given(
    st.integers(1, 1500),
    st.integers(1, 1500),
    st.sampled_from([WIDE, FIXED]),
    st.sampled_from(["auto", "off", 200, 333]),
)
def test_windows_cover_the_picture_and_the_last_level_is_whole(width, height, sight, tile):
    levels = plan(width, height, sight, Settings(tile=tile))
    assert len(levels[-1].windows) == 1
    for level in levels:
        covered = np.zeros(level.size[::-1], bool)
        tiles = cut(np.zeros((height, width, 3), np.uint8), level, 0)
        for (left, top, right, bottom), pixels in zip(level.windows, tiles, strict=True):
            covered[top:bottom, left:right] = True
            assert pixels.shape[1::-1] == level.shape and not np.any(np.array(level.shape) % 32)
        assert covered.all()


def test_a_convolutional_model_sees_a_large_photo_little_more_than_once():
    levels = plan(4000, 2250, Sight(size=640, tile=2112, overlap=96), Settings())
    pixels = sum(len(level.windows) * np.prod(level.shape) for level in levels)
    assert levels[0].scale == 1 and pixels < 1.16 * 4000 * 2250


def test_a_fixed_model_refuses_another_size():
    with pytest.raises(UsageError, match="size of 256 only"):
        plan(900, 900, FIXED, Settings(size=512))


@given(st.integers(0, 10_000), st.integers(0, 400), st.sampled_from([0.0, 0.3, 0.7]))
def test_suppression_equals_torchvision(seed, count, limit):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 100, (count, 2))
    boxes = np.hstack([corners, corners + random.uniform(1, 60, (count, 2))])
    scores, classes = random.random(count), random.integers(3, size=count)
    for rivals in [np.zeros((3, 3), bool)] + [np.ones((3, 3), bool)] * (limit == 0.7):
        groups = torch.from_numpy(classes * (not rivals.any()))
        expected = batched_nms(torch.from_numpy(boxes), torch.from_numpy(scores), groups, limit)
        assert suppress(boxes, scores, classes, limit, rivals).tolist() == expected.tolist()
