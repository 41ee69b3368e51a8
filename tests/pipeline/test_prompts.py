from dataclasses import replace

import numpy as np
import pytest

from skysift.errors import UsageError
from skysift.models import fallback
from skysift.models.card import Card, Sight
from skysift.models.hub import UnavailableError
from skysift.models.model import Model
from skysift.pipeline import detector
from skysift.pipeline.settings import Settings
from skysift.vocabulary import Vocabulary

# What the stand-in network thinks of each of six objects, which stand side by side.
SCENE = [
    {"car": 0.9, "taxi": 0.6},
    {"taxi": 0.8, "car": 0.4},
    {"cart": 0.7, "awning-tricycle": 0.2},
    {"car park": 0.6, "red pickup truck": 0.65},
    {"no. 2 buoy": 0.5},
    {"rock": 0.7, "car": 0.5},
]
WORDS = sorted({word for scores in SCENE for word in scores} | {"excavator", "van", ""})
PICTURE = np.zeros((64, 128, 3), np.uint8)


class Lookup:
    name = "lookup"

    def __init__(self):
        self.asked = []

    def batch_size(self, shape):
        return 1

    def run(self, tiles, text, floor):
        words = [WORDS[row] for row in text[:, 0]]
        self.asked.append(words)
        scores = np.array([[thing.get(word, 1e-4) for word in words] for thing in SCENE])
        boxes = np.array([[20.0 * x, 0, 20 * x + 16, 16] for x in range(len(SCENE))])
        return boxes[None], np.log(scores / (1 - scores))[None]


def model(name="open", **changes):
    card = replace(Card("test", {}, "", Sight(128, 256, 32), "free", 0.3, 0.5), **changes)
    return Model(name, card, name, None, {word: np.array([WORDS.index(word)]) for word in WORDS})


CLOSED = {"closed": True, "classes": ["car", "van"], "context": ["car", "van"]}


@pytest.fixture
def make(monkeypatch):
    engine = Lookup()
    monkeypatch.setattr(detector, "open_engine", lambda *_: engine)
    monkeypatch.setattr(detector, "open_fallback", lambda _: model())

    def build(auto=False, **changes):
        return detector.Detector(model("first", **changes), "cpu", "auto", auto=auto)

    build.engine = engine
    return build


def by_object(found):
    return sorted(
        (int(box[0]) // 20, label) for box, label in zip(found.boxes, found.labels, strict=True)
    )


def test_case_1_labels_come_back_as_typed(make):
    found = make().detect(PICTURE, ["CAR", "taxi", "awning-tricycle", " Red  Pickup_Truck"])
    assert by_object(found) == [(0, "CAR"), (1, "taxi"), (3, " Red  Pickup_Truck"), (5, "CAR")]


@pytest.mark.parametrize("room", [2, 3, 100])
def test_case_2_names_within_names_and_lists_too_long(make, room):
    found = make(max_prompts=room, context=[""]).detect(PICTURE, "car, cart, car park, no. 2 buoy")
    expected = [(0, "car"), (1, "car"), (2, "cart"), (3, "car park"), (4, "no. 2 buoy"), (5, "car")]
    assert by_object(found) == expected
    assert max(map(len, make.engine.asked)) <= room


def test_case_3_order_changes_nothing(make):
    words = ["taxi", "car", "Car", "rock", "cart"]
    first, second = (make().detect(PICTURE, order) for order in (words, words[::-1]))
    assert first.to_records() == second.to_records() and len(first) > 4
    assert make.engine.asked[0] == make.engine.asked[1]


def test_case_4_padding_is_hidden_and_thresholds_are_the_models_or_the_labels(make):
    assert by_object(make(context=[""], threshold=0.85).detect(PICTURE, "car")) == [(0, "car")]
    assert make.engine.asked == [["", "car"]]
    found = make().detect(PICTURE, "car, cart, no. 2 buoy", threshold={"car": 0.45, "cart": 0.75})
    assert by_object(found) == [(0, "car"), (4, "no. 2 buoy"), (5, "car")]


def test_case_5_absent_things_and_look_alikes(make):
    nothing = make().detect(PICTURE, "excavator")
    assert nothing.boxes.shape == (0, 4) and nothing.counts() == {"excavator": 0}
    assert by_object(make().detect(PICTURE, "car", negative="rock, taxi")) == [(0, "car")]


def test_case_8_prompts_belong_to_the_call(make):
    finder = make()
    first, other, again = (finder.detect(PICTURE, word) for word in ("car", "cart", "car"))
    assert first.to_records() == again.to_records() != other.to_records()


def test_synonyms_give_one_box_with_the_best_score(make):
    found = make().detect(PICTURE, "cab=car|taxi")
    assert by_object(found) == [(0, "cab"), (1, "cab"), (5, "cab")]
    np.testing.assert_allclose(found.scores, [0.9, 0.8, 0.5])


def test_a_group_and_its_member_both_count_an_object(make):
    finder = make(aliases={"vehicle": ["car", "taxi"]})
    assert finder.detect(PICTURE, "car, vehicle").counts() == {"car": 3, "vehicle": 3}
    assert finder.detect(PICTURE, "car, taxi").counts() == {"car": 2, "taxi": 1}
    assert finder.detect(PICTURE, "car, taxi", multi_label=True).counts() == {"car": 3, "taxi": 2}


def test_auto_decides_word_by_word_and_records_it(make, caplog):
    with pytest.raises(UsageError, match=r"never learned 'cart'.*'auto'"):
        make(**CLOSED).detect(PICTURE, "car, cart")
    finder = make(auto=True, **CLOSED)
    with caplog.at_level("INFO"):
        used = finder.search("car, cart", negative="rock").describe()["models"]
    assert [(m["name"], m["prompts"]) for m in used] == [
        ("first", ["car"]),
        ("open", ["cart", "rock"]),
    ]
    assert "Using open for cart, rock. Licence: free" in caplog.text
    found = finder.detect(PICTURE, "car, cart", negative="rock")
    assert by_object(found) == [(0, "car"), (1, "car"), (2, "cart")]


def test_the_fallback_is_the_first_to_be_had(monkeypatch, tmp_path):
    tried = []

    def open_model(name):
        tried.append(name)
        if name != "owlvit":
            raise UnavailableError(f"cannot download {name}")
        return model(name)

    monkeypatch.setenv("SKYSIFT_CACHE", str(tmp_path))
    monkeypatch.setattr(fallback, "open_model", open_model)
    monkeypatch.setattr(fallback, "is_on_disk", lambda name: name == "owlvit")
    assert [fallback.open_fallback("cart").name for _ in range(2)] == ["owlvit"] * 2
    assert tried == ["yolo-world-v2-s", "owlv2", "owlvit", "owlvit"]


@pytest.mark.parametrize("find", ["", " , ", [], [""], [3], "boat=", "=ship", {"boat": []}])
def test_nothing_to_find_is_refused(find):
    with pytest.raises(UsageError):
        Vocabulary.parse(find)


def test_lists_as_people_type_them():
    assert Vocabulary.parse(" car ,\n汽车\uff0cBus,, car").labels == ("car", "汽车", "Bus")
    assert Vocabulary.parse(["boat, small", "a=b"]).labels == ("boat, small", "a=b")


@pytest.mark.parametrize(
    "wrong",
    [{"threshold": 25}, {"threshold": np.nan}, {"tile": 0}, {"tile": "on"}, {"size": 10**6}],
)
def test_wrong_settings_are_named(wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        Settings(**wrong)


def test_a_class_that_names_a_group_gives_way_to_its_members(make):
    finder = make(classes=["car", "taxi"], aliases={"car": ["car", "taxi"]})
    np.testing.assert_allclose(finder.detect(PICTURE, "car").scores, [0.9, 0.8, 0.5])
    assert finder.detect(PICTURE, "car, taxi").counts() == {"car": 2, "taxi": 1}


def test_the_narrower_of_a_label_and_a_negative_has_their_common_class(make):
    finder = make(aliases={"vehicle": ["car", "taxi"]})
    for find, negative in (("vehicle", "taxi"), ("car", "vehicle")):
        assert by_object(finder.detect(PICTURE, find, negative=negative)) == [(0, find), (5, find)]
