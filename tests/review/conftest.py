from contextlib import ExitStack

import pytest
from jobs.standin import Rectangles, write_photo
from review.browser import CHROMIUM, LAPTOP, chromium, serving
from review.client import write_run

from skysift import locate_run
from skysift.demo.flight import render_flight


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda folder, **more: stack.enter_context(
            serving(folder, **{"model": Rectangles(), **more})
        )


@pytest.fixture
def small(tmp_path):
    """Three photos of 128 x 96 without positions, whose people the job has missed."""
    rows = [
        [("car", 0.9, [10, 20, 40, 36]), ("car", 0.4, [60, 20, 90, 36])],
        [("car", 0.8, [10, 20, 40, 36]), ("person", 0.6, [60, 50, 70, 70])],
        [],
    ]
    people = [(100, 60, 112, 84)]
    photos = [write_photo(tmp_path / "card" / f"{name}.png", people=people) for name in "abc"]
    folder = write_run(tmp_path / "out", dict(zip(photos, rows, strict=True)), (128, 96))
    locate_run(folder)
    return folder


@pytest.fixture(scope="session")
def flight(tmp_path_factory):
    return render_flight(tmp_path_factory.mktemp("flight"), size=(640, 480))


@pytest.fixture
def survey(flight, tmp_path):
    """The rendered flight, with a detection on each of its cars."""
    photos = {
        shot.path: [
            ("car", 0.5 + car / 200, box)
            for car, box in zip(shot.cars.tolist(), shot.boxes.tolist(), strict=True)
        ]
        for shot in flight.shots
    }
    locate_run(write_run(tmp_path / "out", photos, (640, 480)))
    return tmp_path / "out"


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser):
    """Opens tabs. A script's error, or a request that no test expects, fails the test."""
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    context, faults = browser.new_context(viewport=LAPTOP), []
    context.set_default_timeout(60_000)
    context.on("weberror", lambda error: faults.append(error.error))

    def stop(route):
        faults.append(route.request.url)
        route.abort()

    context.route(lambda url: not url.startswith("http://127.0.0.1:"), stop)

    def open_at(address):
        page = context.new_page()
        page.goto(address)
        expect(page.locator("#title")).not_to_be_empty()
        return page

    yield open_at
    context.close()
    assert not faults
