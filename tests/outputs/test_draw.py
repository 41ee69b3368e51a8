import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from skysift.detections import Detections
from skysift.errors import UsageError
from skysift.outputs.draw import colour, draw, save_picture


def found(boxes, names=("car",)):
    boxes = np.array(boxes, float).reshape(-1, 4)
    return Detections(
        boxes, np.linspace(0.9, 0.3, len(boxes)), np.arange(len(boxes)) % len(names), names
    )


def grey(width=1200, height=800):
    return np.full((height, width, 3), 100, np.uint8)


def test_a_box_is_outlined_and_captioned_on_a_copy():
    pixels = grey()
    drawn = draw(pixels, found([300, 200, 400, 260]))
    assert (pixels == 100).all()
    assert (drawn[230, [300, 399]] == colour(0)).all()
    assert (drawn[202:258, 302:398] == 100).all()
    assert drawn[180:198, 300:360].min() < 30  # the caption's black letters


def test_in_a_dense_scene_captions_hide_no_object_and_little_else():
    corners = np.random.default_rng(0).permutation(
        np.mgrid[20:1180:29, 120:780:29].reshape(2, -1).T
    )[:400]
    detections = found(np.hstack([corners, corners + 10]), ("pedestrian", "car"))
    drawn, bare = draw(grey(), detections), draw(grey(), detections, [""] * 400)
    assert all((drawn[y + 1 : y + 9, x + 1 : x + 9] == 100).all() for x, y in corners)
    assert 0.005 < (drawn != bare).any(axis=2).mean() < 0.04


def test_the_legend_follows_the_count():
    one, two = (draw(grey(), found([[600, 400, 650, 450]] * count))[:100] for count in (1, 2))
    assert (one != two).any()


def test_lines_and_text_grow_with_the_picture():
    small, large = (
        (draw(grey(1200 * k, 800 * k), found(np.array([300, 200, 400, 260]) * k)) != 100).mean()
        for k in (1, 3)
    )
    assert large == pytest.approx(small, rel=0.3)


@given(
    st.lists(
        st.text(min_size=1, max_size=60) | st.sampled_from(["汽车", "سيارة", "🚗\0\n"]),
        min_size=1,
        max_size=30,
        unique=True,
    ),
    st.lists(st.tuples(*[st.floats(-50, 450)] * 4), max_size=8),
    st.integers(1, 400),
    st.integers(1, 400),
)
def test_any_labels_boxes_and_size_can_be_drawn(names, boxes, width, height):
    drawn = draw(grey(width, height), found(boxes, tuple(names)))
    assert (drawn.shape, drawn.dtype) == ((height, width, 3), np.uint8)


def test_captions_must_pair_with_boxes():
    with pytest.raises(UsageError, match="2 captions for 1 boxes"):
        draw(grey(), found([1, 1, 9, 9]), ["a", "b"])


@pytest.mark.parametrize(("name", "kind"), [("写真.JPG", "JPEG"), ("a/b.png", "PNG")])
def test_saving_keeps_the_colours(tmp_path, name, kind):
    save_picture(tmp_path / name, np.full((40, 60, 3), (200, 90, 10), np.uint8)[:, ::2])
    image = Image.open(tmp_path / name)
    assert (image.format, image.size) == (kind, (30, 40))
    assert image.getpixel((5, 5)) == pytest.approx((200, 90, 10), abs=2)
