import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from jobs.standin import Rectangles, write_photo
from review.client import Refused, Tab, write_run

from skysift import detect_files
from skysift.cli.main import run

CAR, WEAK, MISSED = [10, 20, 40, 36], [60, 20, 90, 36], [100, 60, 112, 84]


def counts(tab, **view):
    return {label["name"]: label["count"] for label in tab.post("tally", **view)["labels"]}


def test_each_kind_of_step_is_undone_in_turn(small, serve):
    before = {path: path.read_bytes() for path in small.iterdir()}
    tab = Tab(serve(small))
    car, weak = tab.boxes(0)
    steps = [
        lambda: tab.judge(car, label="van"),
        lambda: tab.judge(car, corners=[-5, 21, 41, 37]),
        lambda: tab.judge(weak, "delete"),
        lambda: tab.draw(0, "person", MISSED),
        lambda: tab.judge(tab.near(0, MISSED), "delete"),
        lambda: tab.check(0),
    ]
    seen = []
    for step in steps:
        seen.append(tab.get("pictures/0"))
        step()
    assert tab.table(0) == [("car", "rejected", WEAK), ("van", "accepted", [0, 21, 41, 37])]
    assert counts(tab) == {"car": 1, "person": 1, "van": 1}
    for earlier in reversed(seen):
        assert tab.post("undo")["picture"] == 0
        assert tab.get("pictures/0") == earlier
    assert counts(tab) == {"car": 3, "person": 1}
    with pytest.raises(Refused, match="409 there is nothing to undo"):
        tab.post("undo")
    assert {path: path.read_bytes() for path in before} == before


def test_the_threshold_hides_no_accepted_box(small, serve):
    tab = Tab(serve(small))
    assert counts(tab, threshold=0.7) == {"car": 2, "person": 0}
    tab.judge(tab.near(0, WEAK))
    assert counts(tab, threshold=0.95) == {"car": 1, "person": 0}
    assert tab.post("tally", hidden=["car"])["pictures"] == [0, 1, 0]


def test_the_gallery_gives_each_box_once_while_they_are_decided(tmp_path, serve):
    rows = [
        ("car", 0.3 + index % 7 / 10, [index / 2, 5, index / 2 + 9, 20]) for index in range(150)
    ]
    tab = Tab(
        serve(write_run(tmp_path / "out", {write_photo(tmp_path / "a.png"): rows}, (128, 96)))
    )
    seen, after = [], None
    while boxes := tab.post("gallery", showing="open", after=after)["boxes"]:
        tab.judge(boxes[0], "reject")
        seen, after = seen + boxes, [boxes[-1]["score"], boxes[-1]["id"]]
    assert len({box["id"] for box in seen}) == len(seen) == 150
    assert [box["score"] for box in seen] == sorted(
        (round(row[1], 5) for row in rows), reverse=True
    )


def test_two_servers_on_one_folder_lose_nothing(small, serve):
    first, second = Tab(serve(small)), Tab(serve(small), "second")
    car = first.near(0, CAR)
    first.judge(car, label="van")
    second.judge(car, corners=[11, 21, 41, 37])
    with pytest.raises(Refused, match="another tab has changed"):
        first.post("undo")
    assert first.table(0)[1] == ("van", "accepted", [11, 21, 41, 37])
    with ThreadPoolExecutor(4) as pool:
        drawn = set(
            pool.map(lambda n: (first, second)[n % 2].draw(2, "car", [n, 1, n + 5, 9]), range(12))
        )
    assert {box["id"] for box in first.boxes(2)} == drawn == {box["id"] for box in second.boxes(2)}


def test_decisions_and_undo_survive_a_kill(small, serve):
    command = [sys.executable, "-m", "skysift", "review", str(small), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            tab = Tab(server.stdout.readline().strip())
            tab.judge(tab.near(0, WEAK), "reject")
            tab.draw(0, "person", MISSED)
        finally:
            server.kill()
    tab = Tab(serve(small))
    assert tab.table(0)[1:] == [("car", "rejected", WEAK), ("person", "accepted", MISSED)]
    tab.post("undo")
    assert tab.table(0) == [("car", "open", CAR), ("car", "rejected", WEAK)]


def test_decisions_survive_detect_however_it_is_rerun(tmp_path, serve, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photo(tmp_path / "card/b.png", [CAR, WEAK])
    detect_files("card", "car", "out", model=Rectangles())
    address = serve(tmp_path / "out")
    old = Tab(address)
    old.judge(old.near(0, WEAK), "reject")
    old.judge(old.near(0, CAR), label="van")
    decided = [("car", "rejected", WEAK), ("van", "accepted", CAR)]

    write_photo(tmp_path / "card/a.png")
    detect_files("card", "car", "out", model=Rectangles())
    assert old.get("revision")["stale"]
    assert Tab(address).table(0) == decided
    with pytest.raises(Refused, match="409 the results have changed"):
        old.check(0)
    # A copy under another name, in which the photo is also the second.
    shutil.copytree("card", "backup", copy_function=shutil.copyfile)
    detect_files(tmp_path / "backup", "car, person", "out", model=Rectangles(), overwrite=True)
    tab = Tab(address)
    assert (tab.table(0), tab.table(1)) == ([("car", "open", CAR)], decided)


def test_another_models_boxes_take_on_the_decisions(small, serve):
    address = serve(small)
    tab = Tab(address)
    tab.judge(tab.near(0, CAR), label="van")
    tab.judge(tab.near(0, WEAK), "reject")
    tab.draw(0, "person", MISSED)
    tab.judge(tab.near(1, CAR))
    tab.judge(tab.near(1, [60, 50, 70, 70]), "reject")
    decided = tab.table(0)

    shifted = [("car", [11, 21, 41, 37]), ("car", [61, 20, 91, 36]), ("person", [101, 60, 113, 85])]
    rows = [(label, 0.7, box) for label, box in [*shifted, ("car", [10, 60, 40, 76])]]
    card = small.parent / "card"
    write_run(small, {card / "a.png": rows, card / "b.png": []}, (128, 96), model="better")
    tab = Tab(address)
    assert tab.table(0) == [("car", "open", [10, 60, 40, 76]), *decided]
    assert tab.table(1) == [("car", "accepted", CAR)]


def test_another_flights_photo_of_the_same_name_inherits_nothing(tmp_path, serve):
    def search(cars):  # Bitmaps, so that even the sizes are the same.
        photo = write_photo(tmp_path / "DJI_0001.bmp", cars)
        detect_files(photo, "car", tmp_path / "out", model=Rectangles(), overwrite=True)
        return Tab(serve(tmp_path / "out"))

    search([CAR]).check(0)
    tab = search([WEAK])
    assert tab.table(0) == [("car", "open", WEAK)]
    assert not tab.post("tally")["checked"] and "decisions are kept" in tab.run["notes"][0]
    assert search([CAR]).table(0) == [("car", "accepted", CAR)]


@pytest.mark.parametrize("fault", ["newer", "damaged"])
def test_a_decisions_file_that_cannot_be_read_is_left_alone(small, fault, capsys):
    path = small / "review.sqlite"
    if fault == "newer":
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 99")
    else:
        path.write_bytes(b"not a database" * 50)
    before = path.read_bytes()
    assert run(["review", str(small), "--export", "report"]) == 2
    assert "review.sqlite" in capsys.readouterr().err and path.read_bytes() == before
