from dataclasses import replace

import pytest
from evaluation import labelled as made
from hypothesis import given
from hypothesis import strategies as st

from skysift import UsageError
from skysift.datasets.prompts import class_for, prompts_for
from skysift.datasets.read import read_dataset
from skysift.datasets.split import hold_out


def test_class_names_become_plain_words_unless_the_user_chooses():
    assert prompts_for(["motor", "storage_tank", "awning-tricycle", "Van"], {"van": "minibus"}) == {
        "motor": "motorcycle",
        "storage_tank": "storage tank",
        "awning-tricycle": "awning tricycle",
        "Van": "minibus",
    }
    with pytest.raises(UsageError, match="'lorry' is not a class"):
        prompts_for(["van"], {"lorry": "truck"})


def test_a_name_wins_over_a_prompt_and_a_shared_prompt_is_refused():
    prompts = {"van": "car", "car": "sedan", "pedestrian": "person", "people": "person"}
    assert [class_for(label, prompts) for label in ("Car", "sedan")] == ["car", "car"]
    with pytest.raises(UsageError, match="could be any of the classes pedestrian, people"):
        class_for("person", prompts)


def test_flights_videos_and_augmented_copies_are_sequences(tmp_path):
    names = ["0000001_02999_d_0000005", "M0101_img000007", "p_jpg.rf.1f", "p_jpg.rf.2e", "q"]
    dataset = read_dataset(made.visdrone(tmp_path, {name: [] for name in names}))
    assert [s.sequence for s in dataset.samples] == ["0000001", "M0101", "p_jpg", "p_jpg", "q"]


def test_the_frames_that_roboflow_cut_from_a_video_are_a_sequence(tmp_path):
    names = ["DJI_7_MP4-0001_jpg.rf.1f", "DJI_7_MP4-0002_jpg.rf.2e", "pass_mov-3_jpg.rf.3d"]
    dataset = read_dataset(made.visdrone(tmp_path, {name: [] for name in names}))
    assert [s.sequence for s in dataset.samples] == ["DJI_7_MP4", "DJI_7_MP4", "pass_mov"]


def in_sequences(sizes):
    dataset = made.memory([])
    sequences = [str(index) for index, size in enumerate(sizes) for _ in range(size)]
    return replace(dataset, samples=[replace(dataset.samples[0], sequence=s) for s in sequences])


@given(st.lists(st.integers(1, 30), min_size=2), st.floats(0.01, 0.99), st.integers(0, 99))
def test_no_sequence_is_on_both_sides(sizes, share, seed):
    train, val = hold_out(in_sequences(sizes), share, seed)
    assert train.samples and val.samples
    assert len(train.samples) + len(val.samples) == sum(sizes)
    assert not {s.sequence for s in train.samples} & {s.sequence for s in val.samples}
    assert abs(len(val.samples) - share * sum(sizes)) <= max(sizes)


def test_the_seed_decides():
    dataset = in_sequences([1] * 40)
    held = [hold_out(dataset, 0.25, seed)[1].samples for seed in (0, 0, 1)]
    assert held[0] == held[1] != held[2]
    assert len(held[0]) == 10
    with pytest.raises(UsageError, match="only one sequence"):
        hold_out(in_sequences([9]), 0.2)
