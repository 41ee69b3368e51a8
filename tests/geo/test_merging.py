import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skysift.geo.describe import describe
from skysift.geo.merging import merge
from skysift.geo.options import LocateOptions
from skysift.geo.sightings import sight_in_view
from skysift.geo.view import make_view
from skysift.media.pose import Lens, Pose

# Ten pixels to the metre.
POSE = Pose(
    (1000, 1000),
    lens=Lens.plain((1000, 1000), 500, 0.03),
    lat=47,
    lon=8,
    height=50,
    yaw=0,
    pitch=-90,
)
VIEW = make_view(POSE, LocateOptions())


def seen(source, places, label=0, group=0, size=(2.0, 4.5), score=0.8):
    centres, half = 500 + 10 * np.reshape(places, (-1, 2)), 5 * np.array(size)
    table = sight_in_view(VIEW, np.hstack([centres - half, centres + half]).clip(0, 1000))
    table["source"], table["label"], table["group"], table["score"] = source, label, group, score
    return table


def owners(*tables):
    return merge(np.concatenate(tables)).tolist()


@given(st.integers(0, 1000), st.integers(2, 20))
def test_a_full_car_park_seen_many_times_with_misses(seed, photos):
    random = np.random.default_rng(seed)
    bays = np.mgrid[-10:10:2.6, -10:10:5.5].reshape(2, -1).T
    found = [np.flatnonzero(random.random(len(bays)) < 0.7) for _ in range(photos)]
    tables = [
        seen(n, bays[rows] + random.normal(0, 0.12, (len(rows), 2))) for n, rows in enumerate(found)
    ]
    cars, objects = np.concatenate(found).tolist(), owners(*tables)
    assert len(set(objects)) == len(set(cars)) == len(set(zip(cars, objects, strict=True)))


@given(
    st.lists(
        st.tuples(st.integers(0, 4), st.floats(-3, 3), st.integers(0, 1)), min_size=1, max_size=30
    )
)
def test_two_boxes_in_one_photo_are_never_one_object(boxes):
    objects = owners(
        *(seen(photo, (x, 0), label, [0, 0, 1, 1, -1][photo]) for photo, x, label in boxes)
    )
    assert len({(box[0], owner) for box, owner in zip(boxes, objects, strict=True)}) == len(boxes)


def test_a_hover_of_identical_photos_is_one_object():
    assert set(owners(*(seen(photo, (3, 3)) for photo in range(300)))) == {0}


def test_only_unmatched_photos_get_the_benefit_of_the_doubt():
    assert owners(seen(0, (0, 0)), seen(1, (4, 0))) == [0, 1]
    assert owners(seen(0, (0, 0), group=-1), seen(1, (4, 0), group=-1)) == [0, 0]
    assert owners(seen(0, (0, 0), group=-1), seen(1, (20, 0), group=-1)) == [0, 1]


def test_a_small_object_is_not_the_large_one_around_it():
    assert owners(seen(0, (0, 0), size=(8, 20)), seen(1, (0, 0), size=(1.5, 3))) == [0, 1]
    assert owners(seen(0, (0, 0)), seen(1, (0, 0), label=1, size=(0.6, 0.6))) == [0, 1]


def test_one_vehicle_under_two_names_is_one_object_with_the_likelier_name():
    table = np.concatenate([seen(0, (0, 0), 1, score=0.9), seen(1, (0, 0.1)), seen(2, (0.1, 0))])
    (found,) = describe(table, merge(table), ["car", "van"], "abc")
    assert (found.label, found.other_labels, found.score, found.sightings) == (
        "car",
        ("van",),
        0.8,
        3,
    )


def test_a_box_cut_by_the_edge_neither_moves_nor_measures_the_object():
    whole, cut = seen(0, (0, 40)), seen(1, (0, 51.2), score=0.99)
    cut["point"] += 11.2 * VIEW.axes[0]  # as from a camera farther north
    table = np.concatenate([cut, whole])
    (found,), (alone,) = (describe(rows, merge(rows), ["car"], "ab") for rows in (table, whole))
    assert found.lat == pytest.approx(alone.lat, abs=3e-7)
    assert (found.length_m, found.width_m, found.sources) == (4.5, 2.0, ("a", "b"))
