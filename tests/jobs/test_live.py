import logging
import time

import pytest
from jobs.servers import PASSWORD, camera, live
from jobs.standin import Rectangles, read_output, traffic, write_clip, write_photo

from skysift import ReadOptions, detect_files
from skysift.cli.main import run
from skysift.errors import UsageError
from skysift.media.video import read_frames


def test_case_21_a_slow_detector_takes_the_newest_frame_and_counts_the_rest(tmp_path):
    slow = Rectangles(lambda calls: time.sleep(0.2))
    with camera(live(75)) as address:
        summary = detect_files(
            address, "car", tmp_path, model=slow, reading=ReadOptions(reconnects=0)
        )
    lines = read_output(tmp_path)
    assert lines[-1]["frame"] == 74
    assert summary.frames == len(lines) < 25
    assert summary.frames + summary.dropped == 75
    for line in lines:
        assert line["detections"][0]["box"][0] == pytest.approx(line["frame"], abs=1.5)
        assert line["time"] == pytest.approx(line["frame"] / 30, abs=1e-3)


def test_case_22_a_stream_that_stalls_and_returns_larger_is_followed(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    reading = ReadOptions(timeout=2, reconnects=2)
    with camera(live(40, then_stall=5), live(45, (320, 180))) as address:
        summary = detect_files(
            address, "car", tmp_path, model=Rectangles(), reading=reading, draw=True
        )
    lines = read_output(tmp_path)
    (back,) = [line for line in lines if "gap" in line]
    assert back["gap"] > 2
    assert all((line["width"] == 320) == (line["frame"] >= back["frame"]) for line in lines)
    assert (summary.tracks, summary.failures) == ({"car": 2}, {})
    assert caplog.text.count("Reconnecting") == 2
    (drawn,) = (tmp_path / "drawn").iterdir()
    assert len(list(read_frames(drawn))) == len(lines)
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in text for text in [*written, caplog.text.encode()])


def test_a_stream_that_never_returns_is_a_failure_that_keeps_its_frames(tmp_path):
    with camera(live(40, then_stall=5)) as address:
        reading = ReadOptions(timeout=2, reconnects=1)
        summary = detect_files(address, "car", tmp_path, model=Rectangles(), reading=reading)
    assert "did not come back" in read_output(tmp_path)[-1]["error"]
    assert summary.frames > 0


def test_a_second_run_adds_to_the_first_after_ctrl_c(tmp_path):
    def interrupt(calls):
        if calls == 6:
            raise KeyboardInterrupt

    with camera(live(150), live(150)) as address:
        assert detect_files(address, "car", tmp_path, model=Rectangles(interrupt)).frames == 5
        reading = ReadOptions(duration=1.5)
        summary = detect_files(address, "car", tmp_path, model=Rectangles(), reading=reading)
    frames = [line["frame"] for line in read_output(tmp_path)]
    assert frames == sorted(set(frames))
    assert frames[-1] - frames[5] < 100
    assert summary.tracks == {"car": 2}


def test_a_recording_behind_an_address_is_read_once_and_whole(tmp_path):
    clip = write_clip(tmp_path / "a.mp4", traffic(20), options={"movflags": "faststart"})
    slow = Rectangles(lambda calls: time.sleep(0.01))
    with camera(*[lambda socket: socket.write(clip.read_bytes())] * 3) as address:
        for _ in range(2):
            detect_files(address, "car", tmp_path / "out", model=slow)
            assert [line["frame"] for line in read_output(tmp_path / "out")] == list(range(20))


def test_a_wrong_password_is_reported_without_the_password(tmp_path, monkeypatch, capfd, caplog):
    monkeypatch.setattr("skysift.jobs.detect.load", lambda *_, **__: Rectangles())
    with camera(live(5)) as address:
        address = address.replace("@", "x@")
        assert run(["detect", address, "--find", "car", "--out", str(tmp_path / "out")]) == 1
        with pytest.raises(UsageError, match="job of its own") as refusal:
            detect_files([write_photo(tmp_path / "a.png"), address], "car", tmp_path / "two")
    (line,) = read_output(tmp_path / "out")
    assert "401" in line["error"]
    assert PASSWORD not in f"{line} {capfd.readouterr()} {caplog.text} {refusal.value}"
