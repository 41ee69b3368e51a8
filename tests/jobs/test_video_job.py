from collections import Counter
from fractions import Fraction

import av
import numpy as np
import pytest
from jobs.standin import Rectangles, ground, paint, read_output, traffic, write_clip

from skysift import ReadOptions, detect_files
from skysift.boxes import iou
from skysift.media.video import read_frames


@pytest.mark.parametrize("stride", [1, 4])
def test_every_object_has_one_track_from_its_first_frame(tmp_path, stride):
    frames = list(traffic(40))
    paint(frames[20], [(100, 100, 120, 112)])
    clip, reading = write_clip(tmp_path / "a.mp4", frames), ReadOptions(stride=stride)
    summary = detect_files(clip, "car, person", tmp_path / "o", model=Rectangles(), reading=reading)
    lines = read_output(tmp_path / "o")
    assert [line["frame"] for line in lines] == list(range(0, 40, stride))
    tracks = {
        (record["label"], round(record["box"][1], -1), record["track"])
        for line in lines
        for record in line["detections"]
    }
    assert len(tracks) == 4
    assert {track for _, _, track in tracks} == {1, 2, 3, None}
    assert ("car", 100, None) in tracks
    assert summary.tracks == {"car": 2, "person": 1}


def test_parked_cars_keep_their_ids_while_the_camera_jerks_by_more_than_their_spacing(tmp_path):
    cars = [(x, 150, x + 12, 174) for x in range(200, 320, 20)]
    world = paint(ground(560, 360), cars)
    views = np.random.default_rng(0).integers(0, 40, (20, 2)) * 2
    clip = write_clip(
        tmp_path / "a.mp4", [world[y : y + 270, x : x + 480].copy() for x, y in views]
    )
    assert detect_files(clip, "car", tmp_path / "out", model=Rectangles()).tracks == {"car": 6}
    for line in read_output(tmp_path / "out"):
        from_left = sorted(line["detections"], key=lambda record: record["box"])
        assert [record["track"] for record in from_left] in ([1, 2, 3, 4, 5, 6], [6, 5, 4, 3, 2, 1])


def test_the_drawn_video_is_upright_and_keeps_the_timing(tmp_path):
    times = [Fraction(n, 30) for n in range(6)] + [Fraction(n, 10) for n in range(2, 8)]
    clip = write_clip(tmp_path / "a.mov", traffic(12), times, rotation=90)
    detect_files(clip, "car", tmp_path / "out", model=Rectangles(), draw=True)
    lines = read_output(tmp_path / "out")
    assert (lines[0]["width"], lines[0]["height"]) == (128, 192)
    with av.open(str(tmp_path / "out/drawn/a.mp4")) as container:
        drawn = list(container.decode(video=0))
    assert [frame.time for frame in drawn] == pytest.approx(
        [line["time"] for line in lines], abs=1e-4
    )
    assert {(frame.rotation, frame.width, frame.height) for frame in drawn} == {(0, 128, 192)}
    changed = np.abs(
        drawn[0].to_ndarray(format="rgb24") - next(read_frames(clip)).pixels.astype(int)
    )
    x1, y1, _, y2 = map(int, lines[0]["detections"][0]["box"])
    assert changed[y1:y2, x1].mean() > 20 > 3 * changed[60:120].mean()


def test_damage_is_reported_every_time_and_the_frames_after_it_are_searched(tmp_path):
    clip = write_clip(tmp_path / "a.mp4", traffic(48))
    with av.open(str(clip)) as container:
        start = [packet.pos for packet in container.demux()][14]
    with clip.open("r+b") as file:
        file.seek(start)
        file.write(b"\xff" * 12)
    outputs = []
    for _ in range(2):
        summary = detect_files(clip, "car", tmp_path / "out", model=Rectangles(), draw=True)
        assert "damaged" in summary.failures[str(clip)]
        outputs.append(read_output(tmp_path / "out"))
    assert outputs[0] == outputs[1]
    assert outputs[0][-2]["time"] == pytest.approx(47 / 30, abs=1e-5)


def test_the_marked_car_of_a_real_clip_keeps_its_id(data, tmp_path):
    marked = np.loadtxt(data / "video/junction_target.txt", delimiter=",")
    marked[:, 2:] += marked[:, :2]
    detect_files(data / "video/junction.mp4", "car", tmp_path, reading=ReadOptions(stride=4))
    lines, ids = read_output(tmp_path), Counter()
    for line in lines:
        for record in line["detections"]:
            if record["track"] and iou(np.array(record["box"]), marked[line["frame"]]) > 0.5:
                ids[record["track"]] += 1
    # A lamp hides it for a tenth of the clip, and its id must be the same on the other side.
    assert len(ids) == 1
    assert ids.total() >= 0.8 * len(lines)
