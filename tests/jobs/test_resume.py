import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jobs.standin import Rectangles, paint, read_output, traffic, write_clip, write_map, write_photo

from skysift import ReadOptions, Settings, detect_files, locate_run
from skysift.errors import UsageError

KILLED = """
import sys
from jobs.standin import Rectangles, die_at
from skysift import detect_files
detect_files(sys.argv[1], "car, person", sys.argv[2], model=Rectangles(die_at(int(sys.argv[3]))))
"""


def make_photos(folder):
    for number in range(20):
        write_photo(folder / f"{number:02}.png", cars=[(number, 20, number + 30, 36)])


def make_video(folder):
    write_clip(folder / "clip.mp4", traffic(60))


def make_map(folder):
    cars = [(x, 40, x + 150, 70) for x in range(30, 22_000, 170)]
    write_map(folder / "map.tif", paint(np.full((120, 22_500, 3), 120, np.uint8), cars))


@pytest.mark.parametrize(("make", "fatal"), [(make_photos, 12), (make_video, 40), (make_map, 9)])
def test_a_killed_job_goes_on_and_writes_what_an_unbroken_one_does(tmp_path, make, fatal):
    card, out, whole = tmp_path / "card", tmp_path / "out", Rectangles()
    card.mkdir()
    make(card)
    expected = detect_files(card, "car, person", tmp_path / "whole", model=whole)
    command = [sys.executable, "-c", KILLED, card, out, str(fatal)]
    assert subprocess.run(command, cwd=Path(__file__).parents[1]).returncode == -signal.SIGKILL
    assert 0 < len(read_output(out)) < len(read_output(tmp_path / "whole"))
    for path in out.rglob("*.jsonl"):
        with path.open("ab") as file:
            file.write(b'{"source": "half a li')

    rest = Rectangles()
    summary = detect_files(card, "car, person", out, model=rest)
    assert read_output(out) == read_output(tmp_path / "whole")
    assert (summary.counts, summary.tracks) == (expected.counts, expected.tracks)
    assert rest.calls <= whole.calls - fatal // 2
    again = Rectangles()
    detect_files(card, "car, person", out, model=again)
    assert (again.calls, read_output(out)) == (0, read_output(tmp_path / "whole"))


@pytest.mark.parametrize(("name", "stride"), [("b.mp4", 1), ("b.ts", 2), ("b.h264", 3)])
def test_the_output_may_be_cut_at_any_byte(tmp_path, name, stride):
    write_photo(tmp_path / "card/a.png")
    write_clip(tmp_path / "card" / name, traffic(30))
    write_photo(tmp_path / "card/c.png")
    log = tmp_path / "out/detections.jsonl"

    def run():
        reading = ReadOptions(stride=stride)
        detect_files(
            tmp_path / "card", "car,person", log.parent, model=Rectangles(), reading=reading
        )
        return log.read_bytes()

    whole = run()

    @settings(max_examples=8)
    @given(st.integers(0, len(whole)))
    def cut(length):
        log.write_bytes(whole[:length])
        assert run() == whole

    cut()


def test_new_and_mended_files_are_taken_in(tmp_path):
    card, out = tmp_path / "card", tmp_path / "out"
    write_photo(card / "b.png")
    (card / "c.png").write_bytes(b"\x89PNG")
    assert list(detect_files(card, "car", out, model=Rectangles()).failures) == [
        str(card / "c.png")
    ]
    write_photo(card / "a.png")
    write_photo(card / "c.png")
    detector = Rectangles()
    summary = detect_files(card, "car", out, model=detector)
    assert (summary.counts, summary.failures, detector.calls) == ({"car": 3}, {}, 2)
    assert len(read_output(out)) == 3


@pytest.mark.parametrize("change", ["prompt", "threshold", "stride", "content", "gone"])
def test_a_different_job_needs_leave_to_overwrite(tmp_path, change):
    card, out = tmp_path / "card", tmp_path / "out"
    photos = write_photo(card / "a.png"), write_photo(card / "b.png")
    detect_files(card, "car", out, model=Rectangles(), draw=True)
    (out / "notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in out.rglob("[!.]*.*")}
    if change == "content":
        write_photo(photos[0], cars=[])
    if change == "gone":
        photos[0].unlink()
    job = {
        "find": "person" if change == "prompt" else "car",
        "settings": Settings(threshold=0.9 if change == "threshold" else None),
        "reading": ReadOptions(stride=2 if change == "stride" else 1),
    }
    with pytest.raises(UsageError, match="holds a different job"):
        detect_files(card, out=out, model=Rectangles(), **job)
    assert {path: path.read_bytes() for path in out.rglob("[!.]*.*")} == before
    detect_files(card, out=out, model=Rectangles(), overwrite=True, **job)
    assert len(read_output(out)) == len(list(card.iterdir()))
    assert (out / "notes.txt").exists() and not (out / "drawn").exists()


def test_two_jobs_cannot_write_one_folder_at_once(tmp_path):
    photo, out = write_photo(tmp_path / "a.png"), tmp_path / "out"

    def second(calls):
        with pytest.raises(UsageError, match="right now"):
            detect_files(photo, "car", out, model=Rectangles(), overwrite=True)

    assert detect_files(photo, "car", out, model=Rectangles(second)).counts == {"car": 1}


def test_a_job_goes_on_from_another_directory_and_after_a_move(tmp_path, monkeypatch):
    home = tmp_path / "flight"
    write_photo(home / "card/a.png")
    write_clip(home / "card/b.mp4", traffic(12))
    write_map(home / "card/c.tif", paint(np.full((99, 99, 3), 120, np.uint8), [(9, 9, 50, 30)]))
    monkeypatch.chdir(home)
    detect_files("card", "car", "out", model=Rectangles())
    whole, log = read_output("out"), home / "out/detections.jsonl"
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:5]))

    monkeypatch.chdir(tmp_path)
    added = write_photo(home / "card/d.png")
    summary = detect_files("flight/card", "car", "flight/out", model=Rectangles(), draw=True)
    *earlier, new = read_output("flight/out")
    assert (earlier, new["source"], summary.failures) == (whole, "card/d.png", {})
    assert len(list(home.glob("out/drawn/*"))) == 4

    monkeypatch.chdir(home)
    idle = Rectangles()
    detect_files(added.parent, "car", "out", model=idle)
    monkeypatch.chdir(home.rename(tmp_path / "moved"))
    detect_files("card", "car", "out", model=idle)
    assert (idle.calls, read_output("out")) == (0, [*whole, new])


def test_blocks_of_another_grid_are_not_taken_for_done(tmp_path, monkeypatch):
    def interrupt(calls):
        if calls == 6:
            raise KeyboardInterrupt

    make_map(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        detect_files(tmp_path / "map.tif", "car", tmp_path / "out", model=Rectangles(interrupt))
    monkeypatch.setattr("skysift.pipeline.blocks._SIDE", 4096)  # As a later version might.
    summary = detect_files(tmp_path / "map.tif", "car", tmp_path / "out", model=Rectangles())
    assert summary.counts == {"car": 130}


def test_positions_are_not_rewritten_under_a_running_job(tmp_path):
    photo, out = write_photo(tmp_path / "a.png"), tmp_path / "out"

    def meddle(calls):
        with pytest.raises(UsageError, match="right now"):
            locate_run(out)

    assert detect_files(photo, "car", out, model=Rectangles(meddle)).counts == {"car": 1}


def test_a_job_goes_on_with_or_without_bfloat16(tmp_path):
    detector, out = Rectangles(), tmp_path / "out"
    for number, engine in enumerate(["openvino float32", "openvino bfloat16"]):
        detector.name = engine
        write_photo(tmp_path / f"card/{number}.jpg")
        detect_files(tmp_path / "card", "car", out, model=detector)
    assert detector.calls == len(read_output(out)) == 2
    assert "float32" in (out / "run.json").read_text()
    detector.name = "openvino int8"
    with pytest.raises(UsageError, match="other models"):
        detect_files(tmp_path / "card", "car", out, model=detector)
