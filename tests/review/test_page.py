"""The page in a real Chromium, worked with the mouse and keyboard."""

import re
import shlex
import threading

import numpy as np
import pytest
from jobs.standin import RED, Rectangles, write_photo
from playwright.sync_api import expect
from review.client import Tab, features, write_run

from skysift.cli.main import run
from skysift.datasets.read import read_dataset
from skysift.models.catalogue import open_model
from skysift.models.hub import UnavailableError


def wait_for_picture(page, number):
    expect(page.locator("#photo")).to_have_attribute("data-picture", str(number))


def on_screen(page, point, size=(128, 96)):
    """Where a pixel of the picture is in the window."""
    canvas = page.locator("#photo")
    low, high = np.array(canvas.get_attribute("data-corners").split(","), float).reshape(2, 2)
    place = canvas.bounding_box()
    return (low + (high - low) * point / size + [place["x"], place["y"]]).tolist()


def drag(page, start, end, size=(128, 96)):
    start, end = on_screen(page, start, size), on_screen(page, end, size)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def expect_counts(page, accepted, rejected, undecided):
    expect(page.locator("#states b")).to_have_text([str(accepted), str(rejected), str(undecided)])


def saved(page, act):
    with page.expect_response(re.compile(r"/pictures/\d+$")):
        act()
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")


def test_drawing_moving_and_deleting_at_any_zoom(small, serve, open_page):
    address = serve(small)
    page, tab = open_page(address), Tab(address)
    wait_for_picture(page, 0)
    under = on_screen(page, (50, 40))
    corners = page.locator("#photo").get_attribute("data-corners")
    page.mouse.move(*under)
    page.mouse.wheel(0, -100)
    fitted = np.ptp(np.array(corners.split(","), float)[::2])
    page.wait_for_function(
        """(wanted) => {
            const [left, , right] = document.getElementById("photo").dataset.corners.split(",");
            return Math.abs(right - left - wanted) < 0.001;
        }""",
        arg=fitted * np.exp(0.22),
    )
    assert on_screen(page, (50, 40)) == pytest.approx(under, abs=1)
    x, y = on_screen(page, (25, 28))
    colour = """([x, y]) => {
        const canvas = document.getElementById("photo"), place = canvas.getBoundingClientRect();
        return [...canvas.getContext("2d").getImageData(x - place.x, y - place.y, 1, 1).data];
    }"""
    assert page.evaluate(colour, [x, y])[:3] == pytest.approx(RED, abs=15)

    page.mouse.click(x, y)
    saved(page, lambda: drag(page, (25, 28), (30, 38)))
    saved(page, lambda: drag(page, (45, 46), (55, 50)))
    assert tab.boxes(0)[0]["box"] == pytest.approx([15, 30, 55, 50], abs=0.3)
    page.select_option("#pen", "person")
    drag(page, (90, 75), (80, 55))
    expect_counts(page, 2, 0, 3)
    assert tab.table(0)[-1] == ("person", "accepted", pytest.approx([80, 55, 90, 75], abs=0.3))
    page.mouse.click(*on_screen(page, (75, 28)))
    press(page, "Delete")
    expect_counts(page, 2, 1, 2)
    press(page, "ArrowRight")
    wait_for_picture(page, 1)
    page.reload()
    wait_for_picture(page, 1)
    press(page, "Control+z")
    wait_for_picture(page, 0)
    expect_counts(page, 2, 0, 3)


def test_the_gallery_by_keyboard_with_a_second_tab_watching(small, serve, open_page):
    address = serve(small)
    other, page = open_page(address), open_page(address)
    press(page, "g")
    cards = page.locator("#cards .card")
    expect(cards.locator(".end")).to_have_text(["0.90", "0.80", "0.60", "0.40"])
    press(page, "a", "r", "1", "z")
    expect(cards).to_have_class(
        [re.compile(s) for s in ("accepted", "rejected", "open on", "open")]
    )
    press(page, "l")
    page.keyboard.type("rare bird\n")
    expect(cards.locator("b")).to_have_text(["car", "car", "rare bird", "car"])
    expect_counts(other, 2, 1, 1)
    expect(other.locator("#undo")).to_be_disabled()

    page.locator("#threshold").fill("0.7")
    expect(cards).to_have_count(3)
    page.locator("#labels input").first.uncheck()
    expect(page.locator("#total")).to_have_text("1")
    expect(cards).to_have_count(1)
    press(page, "Enter")
    wait_for_picture(page, 1)
    expect(page.locator("#selection")).to_contain_text("rare bird")


def test_the_map_asks_for_tiles_only_once_they_are_turned_on(survey, serve, open_page):
    page, tiles = open_page(serve(survey)), []
    objects = features(survey / "objects.geojson")
    page.route(
        "https://tile.openstreetmap.org/**",
        lambda route: (tiles.append(route.request.url), route.abort()),
    )
    press(page, "m")
    expect(page.locator("#map-count")).to_have_text(f"{len(objects)} objects")
    expect(page.locator("#scale")).to_have_text(re.compile(r"\d+ m"))
    dots = page.evaluate(
        """() => {
            const canvas = document.getElementById("chart"), place = canvas.getBoundingClientRect();
            const { width, height } = canvas;
            const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
            const yellow = new Uint32Array(data.buffer).map((colour) => colour === 0xff19e1ff);
            const ends = [yellow.indexOf(1), yellow.lastIndexOf(1)];
            return ends.map((at) => [place.x + (at % width), place.y + Math.floor(at / width)]);
        }"""
    )
    bar = page.locator("#scale")
    metres = float(bar.inner_text().split()[0]) / bar.bounding_box()["width"]
    latitudes = [found["lat"] for found in objects]
    assert (dots[1][1] - dots[0][1] - 12) * metres == pytest.approx(
        np.ptp(latitudes) * 111_170, rel=0.03
    )
    page.mouse.click(*dots[0])
    northmost = objects[np.argmax(latitudes)]
    expect(page.locator("#object-name")).to_have_text(f"car #{northmost['id']}")
    expect(page.locator("#sightings .card")).to_have_count(northmost["sightings"])
    press(page, "r")
    expect(page.locator("#map-count")).to_have_text(f"{len(objects) - 1} objects")
    expect(page.locator("#count-rejected")).to_have_text(str(northmost["sightings"]))
    press(page, "z")
    expect(page.locator("#map-count")).to_have_text(f"{len(objects)} objects")

    assert not tiles
    with page.expect_event("requestfailed"):
        page.check("#tiles")
    zoom, x, y = map(int, re.findall(r"\d+", tiles[0]))
    assert (x / 2**zoom, y / 2**zoom) == pytest.approx((0.52222, 0.35173), abs=2e-5)  # 47 N, 8 E
    page.uncheck("#tiles")


def test_a_prompt_shows_progress_and_saves_nothing_until_it_is_kept(small, serve, open_page):
    go_on = threading.Event()
    address = serve(small, model=Rectangles(lambda _: go_on.wait(120)))
    page, tab = open_page(address), Tab(address)
    page.fill("#find", "car, walker=person")
    press(page, "Enter")
    expect(page.locator("#trial-text")).to_contain_text("Searching")
    expect(page.locator("#trial-progress")).to_be_visible()
    go_on.set()
    expect(page.locator("#trial-text")).to_contain_text("1 suggestion, and 1 box already there")
    press(page, "c")
    expect(page.locator("#toast")).to_contain_text("Keep or discard")
    assert tab.get("revision")["revision"] == 0
    page.click("#keep-all")
    expect_counts(page, 1, 0, 4)
    assert tab.table(0)[-1] == ("walker", "accepted", pytest.approx([100, 60, 112, 84], abs=1))
    page.fill("#find", "tent=")
    press(page, "Enter")
    expect(page.locator("#trial-text")).to_contain_text("needs a name and a prompt")


def test_names_stay_text_and_failures_are_told(tmp_path, serve, open_page):
    markup = "<img src=x onerror=alert(1)>"
    photos = [write_photo(tmp_path / f"{name}.png") for name in (markup, "moved")]
    rows = {photo: [(markup, 0.9, [10, 20, 40, 36])] for photo in photos}
    folder = write_run(tmp_path / "out", rows, (128, 96), labels=[markup])
    photos[1].unlink()
    page = open_page(serve(folder))
    press(page, "ArrowDown")
    for place in ("#title", "#labels", "#rows", "#selection", "#pen"):
        expect(page.locator(place)).to_contain_text(markup)
    press(page, "ArrowRight")
    expect(page.locator("#photo-message")).to_contain_text("moved.png is no longer there")
    expect(page.locator("#check")).to_be_disabled()
    press(page, "g")
    expect(page.locator("#cards b")).to_have_text([markup] * 2)
    expect(page.locator("img[src=x]")).to_have_count(0)

    page.route("**/judge", lambda route: route.abort())
    press(page, "a")
    expect(page.locator("#toast")).to_contain_text("Not saved")
    expect(page.locator("#cards .accepted")).to_have_count(0)


def test_the_whole_loop_detect_correct_export_adapt_detect(flight, tmp_path, serve, open_page):
    try:
        open_model("starter").embed(["taxi"])
    except UnavailableError:
        pytest.skip("the text encoder for a new word cannot be downloaded here")
    out, size, shot = tmp_path / "out", (640, 480), flight.shots[0]
    detect = ["detect", *map(str, flight.photos[:3]), "--out", str(out), "--threshold", "0.1"]
    detect += ["--size", "640", "--tile", "off"]
    assert run([*detect, "--find", "car", "--model", "starter"]) == 0
    address = serve(out)
    page, tab = open_page(address), Tab(address)
    wait_for_picture(page, 0)
    best = tab.boxes(0)[0]
    press(page, "ArrowDown", "l")
    page.keyboard.type("taxi\n")
    expect(page.locator("#count-accepted")).to_have_text("1")
    page.reload()
    wait_for_picture(page, 0)
    page.locator("#threshold").fill("1")
    page.select_option("#pen", "car")
    missed = max(shot.boxes, key=lambda box: abs(box[0] - best["box"][0])).clip(2, [638, 478] * 2)
    drag(page, missed[:2], missed[2:], size)
    expect(page.locator("#count-accepted")).to_have_text("2")
    press(page, "c")
    wait_for_picture(page, 1)
    expect(page.locator("#count-checked")).to_have_text("1 of 3 checked")

    page.click("#export-open")
    with page.expect_download() as download:
        page.click("[data-format=geojson]")
    assert sorted(found["label"] for found in features(download.value.path())) == ["car", "taxi"]
    page.click("[data-format=dataset]")
    expect(page.locator("#export-path")).to_contain_text("skysift adapt")
    _, *adapt, _ = shlex.split(page.inner_text("#export-path"))
    (sample,) = read_dataset(adapt[1]).samples
    assert sample.boxes == pytest.approx(np.array([best["box"], missed]), abs=1)
    assert run([*adapt, str(tmp_path / "adapted"), "--steps", "2"]) == 0

    again = [*detect, "--find", "car, taxi", "--model", str(tmp_path / "adapted"), "--overwrite"]
    assert run(again) == 0
    page.click("#export-dialog .heading button")
    page.click("#reload")
    expect(page.locator("#run-name")).to_have_attribute("title", re.compile("adapted"))
    expect(page.locator("#count-checked")).to_have_text("1 of 3 checked")
    expect(page.locator("#count-accepted")).to_have_text("2")
    tab = Tab(address)
    assert [label for label, state, _ in tab.table(0) if state != "rejected"] == ["car", "taxi"]
    assert "open" in {box["state"] for box in tab.boxes(1)}
