"""The speed and memory of whole flights.

python benchmarks/flights.py video     frame rate and tracking on the real clip
python benchmarks/flights.py mosaic    memory on a 60,000 px map; add `striped` for that layout
python benchmarks/flights.py stream    memory on 100,000 frames
python benchmarks/flights.py photos    memory on 1,000 photos of 9 MP
"""

import itertools
import statistics
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import av
import numpy as np
import psutil
import rasterio
from peers import DATA, ROOT

sys.path.insert(0, str(ROOT / "tests"))

from jobs.servers import camera
from jobs.standin import Rectangles, create_map, ground, paint, read_output

import skysift
from skysift.boxes import iou
from skysift.media.video import read_frames
from skysift.pipeline.query import logit_floor

CLIP = DATA / "video" / "junction.mp4"


def video(scratch):
    """The bare model is the engine alone, on frames that are decoded and padded beforehand."""
    detector = skysift.load("starter")
    scan = detector.search("car")._scans[0]
    tiles = [np.pad(frame.pixels, ((0, 4), (0, 0), (0, 0)))[None] for frame in read_frames(CLIP, 2)]
    skysift.detect_files(
        CLIP, "car", scratch / "warm", model=detector, reading=skysift.ReadOptions(stride=80)
    )
    bare, whole = [], []
    for _ in range(3):
        start = time.perf_counter()
        for tile in tiles:
            scan.engine.run(tile, scan.query.texts[0], logit_floor(scan.thresholds))
        bare.append(len(tiles) / (time.perf_counter() - start))
        start = time.perf_counter()
        summary = skysift.detect_files(CLIP, "car", scratch / "out", model=detector, overwrite=True)
        whole.append(summary.frames / (time.perf_counter() - start))
    bare, whole = statistics.median(bare), statistics.median(whole)
    print(f"bare model {bare:.1f} fps, whole job {whole:.1f} fps: {whole / bare:.0%}")

    marked = np.loadtxt(CLIP.with_name("junction_target.txt"), delimiter=",")
    marked[:, 2:] += marked[:, :2]
    ids = Counter(
        record["track"]
        for line in read_output(scratch / "out")
        for record in line["detections"]
        if iou(np.array(record["box"]), marked[line["frame"]]) > 0.5
    )
    print(f"frames of the marked car by id, of {summary.frames}: {dict(ids)}")


def mosaic(scratch, layout="tiled", side=60_000):
    """Every pixel is stored and every block is searched. Cars lie 1,000 px apart."""
    path, rows = scratch / "map.tif", 1024
    band = np.full((rows, side, 3), 120, np.uint8)
    cars = [(x, 500, x + 90, 540) for x in range(450, side, 1000)]
    band = np.moveaxis(paint(band, cars), -1, 0)
    options = {"tiled": layout == "tiled", "compress": "zstd", "zstd_level": 1, "bigtiff": "yes"}
    with rasterio.Env(GDAL_CACHEMAX=1 << 28), create_map(path, (side, side), **options) as dataset:
        for top in range(0, side, rows):
            bottom = min(top + rows, side)
            dataset.write(band[:, : bottom - top], window=((top, bottom), (0, side)))
    print(f"{len(cars) * len(range(540, side, rows)):,} cars drawn", flush=True)
    subprocess.run([sys.executable, __file__, "measure", path], check=True)


def photos(scratch, count=1000):
    """The survey again and again with `starter`, each copy a degree of latitude or longitude on."""
    survey = [path.read_bytes() for path in sorted((DATA / "survey").glob("*.JPG"))]
    (scratch / "photos").mkdir()
    for number in range(int(count)):
        copy, which = divmod(number, len(survey))
        place = struct.pack("<4I", 46, 1, 50, 1), struct.pack("<4I", 91, 1, 59, 1)
        moved = struct.pack("<4I", copy % 50, 1, 50, 1), struct.pack("<4I", copy // 50, 1, 59, 1)
        content = survey[which].replace(place[0], moved[0], 1).replace(place[1], moved[1], 1)
        (scratch / f"photos/{number}.jpg").write_bytes(content)
    skysift.load("starter").detect(scratch / "photos/0.jpg", "car")  # Compiles, with torch.
    subprocess.run([sys.executable, __file__, "measure", scratch / "photos", "starter"], check=True)


def stream(scratch, count=100_000):
    """A live stream that is served about as fast as it is searched. Each car lives 10 frames."""
    road, searched = ground(320, 192), threading.Event()

    def send(socket):
        with av.open(socket, "w", "mpegts", {"flush_packets": "1"}) as container:
            options = {"preset": "ultrafast", "tune": "zerolatency"}
            out = container.add_stream("h264", rate=30, width=320, height=192, options=options)
            for number in itertools.count():
                row, column = divmod(number // 10 * 7 % 24, 6)
                x, y = 10 + 50 * column, 10 + 45 * row
                frame = av.VideoFrame.from_ndarray(paint(road.copy(), [(x, y, x + 20, y + 12)]))
                frame.pts = number
                container.mux(out.encode(frame))
                searched.wait(1 / 30)
                searched.clear()

    with camera(send) as address:
        measure(scratch, address, Rectangles(lambda calls: searched.set()), int(count))


def measure(scratch, source, detector=None, total=None):
    """Resident memory at each quarter of the search, and its peak over the whole job."""
    quarters, began = {}, time.perf_counter()

    def progress(stage, done, of):
        if stage in ("Searching", "Watching") and done and done % ((total or of) // 4) == 0:
            megabytes = psutil.Process().memory_info().rss / 1e6
            quarters[done] = f"{megabytes:.0f} MB at {time.perf_counter() - began:.0f} s"
        if total and done == total:
            raise KeyboardInterrupt

    summary = skysift.detect_files(
        source, "car", scratch / "out", model=detector or Rectangles(), progress=progress
    )
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    print(quarters, f"peak {peak:.0f} MB, {time.process_time():.0f} s of processor time")
    print(f"{summary.counts=} {summary.located.counts=} {summary.tracks=}")
    print(f"{summary.frames=} {summary.dropped=} {summary.failures=}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        commands = {run.__name__: run for run in (video, mosaic, photos, stream, measure)}
        commands[sys.argv[1]](Path(folder), *sys.argv[2:])
