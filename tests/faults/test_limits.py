"""Past a limit of docs/limits.md, a file is refused within a small cap on memory."""

import struct

import av
import pytest
import rasterio
from evaluation import labelled as made
from faults.mutations import memory_cap
from jobs.standin import create_map

from skysift.datasets.read import read_dataset
from skysift.errors import SkysiftError
from skysift.evaluation.predictions import read_predictions
from skysift.media.raster import open_map
from skysift.media.telemetry import read_telemetry
from skysift.media.video import read_frames
from skysift.models.pickles import read_pickle
from skysift.training.recipe import read_recipe


def refused(read, path, message="past the limit"):
    with memory_cap(300), pytest.raises(SkysiftError, match=message):
        read(path)


@pytest.mark.parametrize(
    ("name", "megabytes", "read"),
    [
        ("labels.json", 4000, read_dataset),
        ("found.jsonl", 4000, lambda path: read_predictions(path, made.memory([]))),
        ("data.yaml", 10, read_dataset),
        ("a.xml", 100, lambda path: read_dataset(path.parent)),
        ("recipe.toml", 10, read_recipe),
        ("clip.srt", 500, read_telemetry),
        ("world.pt", 8000, read_pickle),
    ],
)
def test_a_file_too_large_is_not_read(tmp_path, name, megabytes, read):
    with (tmp_path / name).open("wb") as file:
        file.truncate(megabytes * 10**6 + 1)  # Sparse, so it takes no space.
    refused(read, tmp_path / name, f"past the limit of {megabytes:,} MB")
    (tmp_path / name).unlink()


def test_one_long_outline_among_many_boxes(tmp_path):
    made.yolo(tmp_path / "images", tmp_path / "labels")
    made.write(tmp_path / "classes.txt", "bus\ncar\n")
    made.write(tmp_path / "labels/a.txt", "0 .5 .5 .1 .1\n" * 5000 + "0" + " .1 .2" * 10_000)
    refused(read_dataset, tmp_path, "line 5001: 20,001 values are past the limit")


@pytest.mark.parametrize("key", ["path", "nc", "val", "names"])
def test_yaml_aliases_are_never_spelt_out(tmp_path, key):
    levels = "".join(f"l{n + 1}: &l{n + 1} [*l{n}, *l{n}, *l{n}, *l{n}]\n" for n in range(20))
    keys = {"val": "images", "names": "[car]", key: "*l20"}
    text = "l0: &l0 [x]\n" + levels + "".join(f"{name}: {keys[name]}\n" for name in keys)
    refused(read_dataset, made.write(tmp_path / "data.yaml", text), key)


@pytest.mark.parametrize(
    ("size", "layout"),
    [((1_000_001, 16), {}), ((32_768, 32_768), {"blockxsize": 24_000, "blockysize": 24_000})],
)
def test_a_map_too_wide_or_in_pieces_too_large(tmp_path, size, layout):
    with rasterio.Env(CHECK_DISK_FREE_SPACE=False):
        create_map(tmp_path / "map.tif", size, sparse_ok=True, **layout).close()
    refused(lambda path: open_map(path).__enter__(), tmp_path / "map.tif")


def test_video_frames_too_large(tmp_path):
    with av.open(str(path := tmp_path / "clip.avi"), "w") as container:
        stream = container.add_stream("ffvhuff", rate=1, width=64, height=48, pix_fmt="yuv420p")
        container.mux([*stream.encode(av.VideoFrame(64, 48, "yuv420p")), *stream.encode()])
    sides = struct.pack("<II", 64, 48), struct.pack("<II", 10_000, 10_000)
    path.write_bytes(path.read_bytes().replace(*sides))
    refused(lambda path: next(read_frames(path)), path)
