import os
import signal
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from jobs.standin import Rectangles, paint, read_output, traffic, write_clip, write_map, write_photo

from skysift import detect_files

pytest.importorskip("ray")


def note_and_die_once(folder, calls):
    """Leaves a file for each load of the model. The first worker to reach its third tile dies."""
    if calls == 1:
        with (folder / f"loaded-{os.getpid()}").open("a") as file:
            file.write("x")
    if calls == 3 and not (folder / "killed").exists():
        (folder / "killed").mkdir()
        os.kill(os.getpid(), signal.SIGKILL)


def test_two_workers_of_which_one_is_killed_write_what_one_machine_does(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    monkeypatch.setattr("skysift.jobs.video.CLIP", 14)
    card = tmp_path / "card"
    for number in range(12):
        write_photo(card / f"{number:02}.png", cars=[(number, 20, number + 30, 36)])
    (card / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    write_clip(card / "clip.mp4", traffic(50))
    cars = [(x, 40, x + 150, 70) for x in range(30, 19_000, 170)]
    write_map(card / "map.tif", paint(np.full((120, 19_500, 3), 120, np.uint8), cars))
    alone = detect_files(card, "car, person", tmp_path / "alone", model=Rectangles(), draw=True)

    listening, programs = set(), set()

    def progress(stage, done, total):
        if (stage, done) == ("Searching", 1):
            family = {os.getpid(), *(child.pid for child in psutil.Process().children(True))}
            ports = [port for port in psutil.net_connections() if port.status == "LISTEN"]
            everything = psutil.process_iter(["cmdline"])
            programs.update(str(row.info["cmdline"]) for row in everything if row.pid in family)
            listening.update(port.laddr.ip for port in ports if port.pid in family)

    spread = detect_files(
        card,
        "car, person",
        tmp_path / "spread",
        model=Rectangles(partial(note_and_die_once, tmp_path)),
        draw=True,
        ray="local",
        workers=2,
        progress=progress,
    )
    assert (tmp_path / "killed").exists()
    assert read_output(tmp_path / "spread") == read_output(tmp_path / "alone")
    assert (spread.tracks, spread.failures) == (alone.tracks, alone.failures)
    assert len(list((tmp_path / "spread/drawn").iterdir())) == 14
    assert [path.read_text() for path in tmp_path.glob("loaded-*")] in (["x"] * 2, ["x"] * 3)
    assert listening and all(ip.endswith(("127.0.0.1", "::1")) for ip in listening)
    assert not any("dashboard.py" in program for program in programs)
