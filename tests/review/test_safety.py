import json
import os
import sys
from urllib.parse import urlsplit

import pytest
from jobs.standin import Rectangles, write_photo
from review.browser import open_server
from review.client import Tab

from skysift import detect_files
from skysift.cli.main import run


def test_it_listens_on_loopback_alone(small):
    with open_server(small, 0, "starter", None) as (_, listener):
        assert listener.getsockname()[0] == "127.0.0.1"


def test_other_sites_are_refused(small, serve):
    tab = Tab(serve(small))
    body = json.dumps({"tab": "x", "picture": 0, "checked": True})
    for headers in (
        {"Host": "example.test"},
        {"Host": "localhost.example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site", "Sec_Fetch_Mode": "navigate"},
    ):
        assert tab.send("POST", tab.root + "check", body, **headers)[0] == 403
        assert tab.send("GET", tab.root + "pictures/0/image", **headers)[0] == 403
    assert tab.send("POST", tab.root + "check", body, Content_Type="text/plain")[0] == 415
    assert tab.get("revision")["revision"] == 0
    assert tab.send("GET", "/", Sec_Fetch_Site="cross-site", Sec_Fetch_Mode="navigate")[0] == 200
    assert tab.send("POST", tab.root + "check", body, Origin=f"http://{tab.host}")[0] == 200


def test_no_other_file_is_served(small, serve):
    (small.parent / "private.txt").write_text("private")
    (small / "reviewed").mkdir()
    (small / "reviewed/objects.csv").symlink_to(small.parent / "private.txt")
    tab = Tab(serve(small))
    paths = ["/../app.py", "/%2e%2e/app.py", "/run.json", "/docs", f"/{small.parent}/private.txt"]
    inside = [
        "exports/..%2f..%2fprivate.txt",
        "exports/csv",
        "pictures/-1/image",
        "pictures/3/image",
    ]
    for path in paths + [tab.root + path for path in inside]:
        status, body = tab.send("GET", path)
        assert status in (400, 404) and list(json.loads(body)) == ["error"], path


def test_a_bad_request_is_explained_and_changes_nothing(small, serve):
    tab = Tab(serve(small))
    good, car = {"label": "car", "box": [1, 1, 9, 9]}, [0, tab.boxes(0)[0]["id"]]

    def adding(**change):
        return "add", {"picture": 0, "boxes": [good, good | change]}

    for (path, content), words in [
        (adding(box=[9, 9, 1, 1]), "at least one pixel"),
        (adding(box=[500, 1, 600, 9]), "at least one pixel"),
        (adding(box=[1, 1, float("nan"), 9]), "finite"),
        (adding(label=" "), "one line of text"),
        (adding(label="a\nb"), "one line of text"),
        (adding(label="\ud800"), "label"),
        (adding(colour="red"), "colour"),
        (("add", {"picture": 10**30, "boxes": [good]}), "no picture"),
        (("judge", {"boxes": [car, [0, "unknown"]], "action": "reject"}), "that box is gone"),
        (("judge", {"boxes": [car], "action": "burn"}), "action"),
        (("check", {"picture": 0, "checked": True, "threshold": 2}), "threshold"),
        (("trial", {"picture": 0, "find": " , "}), "name at least one thing"),
    ]:
        status, body = tab.send("POST", tab.root + path, json.dumps({"tab": "x", **content}))
        assert status in (400, 409) and words in json.loads(body)["error"], content
    assert tab.send("POST", tab.root + "add", "{")[0] == 400
    assert tab.send("POST", tab.root + "add", Content_Length=str(1 << 30))[0] == 413
    assert tab.get("revision")["revision"] == 0


def test_a_job_that_could_read_nothing_says_so(tmp_path, serve):
    (tmp_path / "broken.jpg").write_text("no picture")
    detect_files(tmp_path / "broken.jpg", "car", tmp_path / "out", model=Rectangles())
    tab = Tab(serve(tmp_path / "out"))
    assert not tab.run["titles"] and "broken.jpg: the file is not a picture" in tab.run["notes"][0]
    assert tab.post("tally")["pictures"] == tab.post("gallery", grouped=True)["boxes"] == []
    assert tab.get("map")["objects"] == []
    assert "Not searched in full: broken.jpg" in tab.export("report").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_need_not_be_utf8(tmp_path, serve):
    photo = write_photo(tmp_path / os.fsdecode(b"caf\xe9.png"))
    detect_files(photo, "car", tmp_path / "out", model=Rectangles())
    tab = Tab(serve(tmp_path / "out"))
    tab.check(0)
    assert (tab.export("dataset") / "images/00001_caf_.png").read_bytes() == photo.read_bytes()
    assert "caf?.png" in tab.export("report").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["{out}/.."], "is not the output of `skysift detect`"),
        (["{out}", "--port", "{port}"], "give another --port"),
        (["{out}", "--port", "70000"], "give another --port"),
        (["{out}", "--sources", "{out}/nowhere"], "no folder named"),
        (["{out}", "--threshold", "0.5"], "go with --export"),
        (["{out}", "--export", "report", "--hide", "cat"], "no label 'cat'"),
    ],
)
def test_a_wrong_call_exits_with_2(small, serve, capsys, arguments, words):
    port = urlsplit(serve(small)).port
    assert run(["review", *(word.format(out=small, port=port) for word in arguments)]) == 2
    assert words in capsys.readouterr().err and not (small.parent / "review.sqlite").exists()
