"""How quickly the review page opens and answers, on 2,000 photos with 100,000 boxes.

    python benchmarks/review.py [FOLDER]

It needs Chromium on PATH. The run is made in FOLDER and kept there, or else in a temporary folder
(0.8 GB). The photos are 4000 x 3000 JPEGs with poses of their own. To spare the disk, only those
that the benchmark looks at show the rendered scene; the rest are blank.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import psutil
import simplejpeg

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "review"))
from browser import LAPTOP, chromium
from client import write_run

from skysift import LocateOptions, locate_run
from skysift.demo.camera import Camera, save_photo
from skysift.demo.scene import render_scene

PHOTOS, BOXES, SEEN, SIZE = 2000, 50, 60, (4000, 3000)
HEIGHT, ALONG, ACROSS, BAY = 40, 10, 24, 5.0  # metres
CAR = np.array([-70, -170, 70, 170])  # pixels

# From a key going down to the frame after the one in which `done` first holds.
TIMED = """async ([key, done]) => {
    const frame = () => new Promise(requestAnimationFrame);
    const [selector, absent] = done, began = performance.now();
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    while (!document.querySelector(selector) || document.querySelector(absent)) await frame();
    await frame();
    return performance.now() - began;
}"""
CROPS_IN_SIGHT = """() => [...document.querySelectorAll("#cards img")].every(
    (crop) => crop.naturalWidth || crop.getBoundingClientRect().top > innerHeight)"""


def make_run(folder):
    random = np.random.default_rng(0)
    scene = cv2.resize(render_scene(0, (80, 60)).pixels, SIZE)
    grain = (scene + random.integers(-12, 13, scene.shape, np.int16)).clip(0, 255).astype(np.uint8)
    full, blank = (
        simplejpeg.encode_jpeg(pixels, 90, colorsubsampling="420") for pixels in (grain, 0 * grain)
    )
    photos = {}
    for index in range(PHOTOS):
        line, step = divmod(index, 70)
        camera = Camera(ACROSS * line, ALONG * step, HEIGHT, 0, size=SIZE)
        path = folder / "card" / f"SYNTHETIC_{index:04}.JPG"
        save_photo(path, grain[:8, :8], camera)
        metadata = path.read_bytes().partition(b"\xff\xdb\x00\x43")[0]
        path.write_bytes(metadata + (full if index < SEEN else blank)[2:])
        # The nearest cars of one grid, so that overlapping photos see the same ones.
        here = np.array([camera.east, camera.north])
        cars = (np.mgrid[-5:6, -3:4].reshape(2, -1).T + (here / BAY).round()) * BAY
        centres = camera.project(cars[np.argsort(np.hypot(*(cars - here).T))[:BOXES]])
        boxes = np.tile(centres, 2) + CAR + random.normal(0, 4, (BOXES, 4))
        scores = random.uniform(0.3, 0.95 if index < SEEN else 0.9, BOXES)
        photos[path] = list(zip(["car"] * BOXES, scores, boxes.clip(0, SIZE * 2), strict=True))
    write_run(folder / "out", photos, SIZE)
    locate_run(folder / "out", LocateOptions(match=False, crops=False))


def session(browser, out, work):
    """Seconds from starting the command to the first picture, and what `work` gives."""
    page = browser.new_page(viewport=LAPTOP)
    command = [sys.executable, "-m", "skysift", "review", str(out), "--port", "0"]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            page.goto(server.stdout.readline().decode().strip())
            page.evaluate(TIMED, ["", ["#photo[data-picture='0']", "none"]])
            return time.perf_counter() - began, work(page, psutil.Process(server.pid))
        finally:
            page.close()
            server.terminate()


def use(page, server):
    page.set_default_timeout(300_000)

    def timed(key, selector, absent="none", pause=0):
        time.sleep(pause)
        return page.evaluate(TIMED, [key, [selector, absent]])

    def turn(numbers, pause):
        return [timed("ArrowRight", f"#photo[data-picture='{n}']", pause=pause) for n in numbers]

    rows = {"Next picture, 0.3 s after the last": turn(range(1, 21), 0.3)}
    rows["Next picture, with no pause"] = turn(range(21, 41), 0)
    page.keyboard.press("ArrowDown")
    time.sleep(0.5)
    rows["A decision, saved and counted"] = [
        timed("a", f"#meter .accepted[style='flex-grow: {n};']", pause=0.2) for n in range(1, 6)
    ]
    began = time.perf_counter()
    rows["The gallery, without its crops"] = [timed("g", "#cards .card")]
    page.wait_for_function(CROPS_IN_SIGHT)
    rows["The gallery, with a screen of crops"] = [1000 * (time.perf_counter() - began)]
    rows["The map, placed and merged anew"] = [timed("m", "#scale[style]")]
    return rows, page.inner_text("#map-count"), server.memory_info().rss


def measure(folder):
    out = folder / "out"
    if not (out / "objects.geojson").exists():
        make_run(folder)
    (out / "review.sqlite").unlink(missing_ok=True)
    with chromium() as browser:
        opened = [session(browser, out, lambda page, server: None)[0] for _ in range(4)]
        last, (rows, objects, memory) = session(browser, out, use)
    rows = {"Command to first picture": [1000 * seconds for seconds in [*opened, last]], **rows}
    print("| Step | Tries | Median | Slowest |\n|---|---:|---:|---:|")
    for name, times in rows.items():
        median = statistics.median(times)
        print(f"| {name} | {len(times)} | {median:,.0f} ms | {max(times):,.0f} ms |")
    megabytes = next((folder / "card").glob("*0000*")).stat().st_size / 1e6
    print(f"\nPhotos of {megabytes:.1f} MB; {objects}; the server ends at {memory / 1e6:.0f} MB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(sys.argv[1] if sys.argv[1:] else scratch).absolute())
