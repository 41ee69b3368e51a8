"""However a file is damaged, its reader gives a sound result or an error that names it.

`SKYSIFT_FUZZ_ROUNDS=2000` searches further.
"""

import io
import json
import math
import random
from contextlib import suppress

import numpy as np
import pytest
import torch
from evaluation import labelled as made
from faults.mutations import (
    ROUNDS,
    damage_bytes,
    damage_json,
    damage_json_lines,
    damage_tensor_header,
    damage_text,
    damage_value,
    withstands,
)
from geo.runs import subtitles
from jobs.standin import Rectangles, ground, traffic, write_clip, write_map, write_photo
from PIL import Image
from PIL.ExifTags import IFD, Base
from safetensors.numpy import save_file

import skysift
from skysift.datasets.read import read_dataset
from skysift.evaluation.thresholds import load_thresholds, save_thresholds
from skysift.files import sha256
from skysift.geo.areas import read_areas
from skysift.geo.options import LocateOptions
from skysift.geo.sightings import sight_in_view
from skysift.geo.view import Unplaceable, make_view
from skysift.jobs.locate import locate_run
from skysift.media.exif import read_pose
from skysift.media.photos import naming
from skysift.media.raster import open_map
from skysift.media.telemetry import read_telemetry
from skysift.media.video import read_frames
from skysift.models import bundle, checkpoint
from skysift.models.catalogue import STARTER, open_model
from skysift.models.yolo_world.weights import convert
from skysift.outputs.convert import convert_output
from skysift.pipeline.settings import Settings
from skysift.pipeline.tiling import plan
from skysift.review.run import Run
from skysift.training.recipe import SHIPPED, read_recipe
from skysift.training.run_folder import Position, RunFolder

RESULTS = [{"image_id": n, "category_id": 1, "bbox": [9, 20, 30, 40], "score": 0.5} for n in (0, 1)]
BOX = {"label": "car", "score": 0.5, "box": [9, 20, 40, 60]}
LINES = [{"source": f"{n}.jpg", "width": 200, "height": 100, "detections": [BOX]} for n in "ab"]


@pytest.fixture
def sets(tmp_path):
    """A dataset in each layout, and predictions in each form."""
    made.visdrone(tmp_path / "visdrone")
    made.coco(tmp_path / "coco/labels.json", tmp_path / "coco")
    made.coco(tmp_path / "bare/labels.json", tmp_path / "elsewhere")
    made.voc(tmp_path / "voc/JPEGImages", tmp_path / "voc/Annotations")
    for name in ("yolo", "darknet"):
        made.yolo(tmp_path / name / "images", tmp_path / name / "labels")
    texts = {
        "voc/ImageSets/Main/val.txt": "a\nb\n",
        "yolo/data.yaml": "path: .\nval: val.txt\nnc: 2\nnames:\n  0: bus\n  1: car\n",
        "yolo/val.txt": "images/a.jpg\nimages/b.jpg\n",
        "yolo/labels/c.txt": "0 0.1 0.1 0.4 0.1 0.3 0.5\n1 0.5 0.5 0.2 0.2\n",
        "darknet/classes.txt": "bus\ncar\n",
        "darknet/notes.json": '{"categories": [{"id":0, "name":"bus"}, {"id":1, "name":"car"}]}',
        "uavdt/GT/M0203_gt_whole.txt": "1,1,10,20,30,40,1,1,1\n2,1,12,20,30,40,1,1,3\n",
        "uavdt/GT/M0203_gt_ignore.txt": "1,1,500,200,90,90,1,-1,-1\n",
        "results.json": json.dumps(RESULTS),
        "lines.jsonl": "".join(json.dumps(line) + "\n" for line in LINES),
        "submitted/a.txt": "9,20,30,40,0.5,4,-1,-1\n99,10,50,20,0.4,9,-1,-1\n",
        "predicted/labels/a.txt": "1 0.2 0.4 0.1 0.4 0.5\n0 0.6 0.2 0.2 0.2 0.4\n",
    }
    for name, text in texts.items():
        made.write(tmp_path / name, text)
    return tmp_path


def damage_for(name):
    return {"json": damage_json, "jsonl": damage_json_lines}.get(name.split(".")[-1], damage_text)


@pytest.mark.parametrize(
    "name",
    [
        *("visdrone/annotations/a.txt", "coco/labels.json", "bare/labels.json"),
        *("voc/Annotations/a.xml", "voc/ImageSets/Main/val.txt"),
        *("yolo/data.yaml", "yolo/val.txt", "yolo/labels/c.txt"),
        *("darknet/classes.txt", "darknet/notes.json"),
        *("uavdt/GT/M0203_gt_whole.txt", "uavdt/GT/M0203_gt_ignore.txt"),
    ],
)
def test_labels(sets, name):
    folder = sets / name.partition("/")[0]

    def read():
        dataset = read_dataset(folder, need_photos=False)
        for sample in dataset.samples:
            assert (sample.boxes >= 0).all() and (sample.boxes[:, 2:] > sample.boxes[:, :2]).all()
            assert (sample.boxes[:, 2:] <= [sample.width, sample.height]).all()
            assert set(sample.classes) <= set(range(len(dataset.classes)))
            assert all(np.isfinite(part).all() for part in (*sample.truth, sample.ignored))

    withstands(sets / name, damage_for(name), read, named=folder)


@pytest.mark.parametrize(
    ("name", "labels", "protocol"),
    [
        ("results.json", "coco", "coco"),
        ("lines.jsonl", "visdrone", "coco"),
        ("submitted/a.txt", "visdrone", "visdrone"),
        ("predicted/labels/a.txt", "yolo", "coco"),
    ],
)
def test_predictions(sets, name, labels, protocol):
    dataset, path = read_dataset(sets / labels), sets / name.partition("/")[0]

    def read():
        assert 0 <= skysift.evaluate(dataset, predictions=path, protocol=protocol).score.ap <= 1

    withstands(sets / name, damage_for(name), read)


def check_pose(pose):
    """It is finite, and places a box on the earth, leaves it unplaced, or says what it lacks."""
    assert all(math.isfinite(value) for value in vars(pose).values() if isinstance(value, float))
    assert pose.lat is None or (abs(pose.lat) <= 90 and abs(pose.lon) <= 180)
    with suppress(Unplaceable):
        view = make_view(pose, LocateOptions(), None)
        (seen,) = sight_in_view(view, np.array([[10.0, 20, 30, 40]]), 0)
        assert np.isnan(seen["error"]) or np.isfinite([seen["error"], *seen["point"]]).all()


@pytest.mark.parametrize(
    "cue",
    [
        "[focal_len: 24.0] [dzoom_ratio: 10000, delta:0] [latitude: 47.371] [longitude: 8.541] "
        "[rel_alt: 42.0 abs_alt: 460.0] [gb_yaw: 75.0 gb_pitch: -60.0 gb_roll: 0.0]",
        "DZOOM 1, GPS (8.541, 47.371, 19), HOME (8.5, 47.3, 9m), H 42.0m, G.PRY (-60.0, 0.0, 75.0)",
    ],
    ids=["brackets", "lists"],
)
def test_telemetry(tmp_path, cue):
    path = made.write(tmp_path / "clip.srt", subtitles([cue] * 2))

    def read():
        with naming(path):
            check_pose(read_telemetry(path).pose_at(0.5, (1920, 1080)))

    withstands(path, damage_text, read)


XMP = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description
 xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:drone-dji="urn:dji"
 drone-dji:GimbalYawDegree="+75.0" drone-dji:GimbalPitchDegree="-60.0" drone-dji:DewarpFlag="0"
 drone-dji:CalibratedOpticalCenterX="32" drone-dji:DewarpData="x;44,44,1,-1,-0.1,0.01,0,0,0">
 <drone-dji:RelativeAltitude>42.0</drone-dji:RelativeAltitude></rdf:Description></x:xmpmeta>"""


@pytest.mark.parametrize(("part", "kind"), [("xmp", "JPEG"), ("exif", "JPEG"), ("all", "TIFF")])
def test_photo_metadata(tmp_path, part, kind):
    exif = Image.Exif()
    exif[Base.Make], exif[Base.Orientation] = "DJI", 1
    exif[IFD.GPSInfo] = {1: "S", 2: (33.0, 51.0, 36.0), 3: "E", 4: (151.0, 12.0, 0.0), 6: 130.0}
    exif[IFD.Exif] = {
        Base.FocalLengthIn35mmFilm: 24,
        Base.FocalLength: 4.5,
        Base.FocalPlaneXResolution: 250.0,
        Base.FocalPlaneResolutionUnit: 2,
        Base.DigitalZoomRatio: 1.0,
        Base.ExifImageWidth: 64,
        Base.ExifImageHeight: 48,
    }

    def photo(**changed):
        parts, file = {"exif": exif.tobytes(), "xmp": XMP} | changed, io.BytesIO()
        Image.new("L", (64, 48)).save(file, kind, **parts)
        return file.getvalue()

    def damage(data, rng):
        if part == "xmp":
            return photo(xmp=damage_text(XMP, rng))
        if part == "exif":
            return photo(exif=b"Exif\0\0" + damage_bytes(exif.tobytes()[6:], rng))
        return damage_bytes(data[: -64 * 48], rng) + data[-64 * 48 :]

    def read():
        with naming(path):
            check_pose(read_pose(path))

    path = tmp_path / "photo"
    path.write_bytes(photo())
    assert read_pose(path).lat == pytest.approx(-33.86)
    withstands(path, damage, read)


@pytest.mark.parametrize("name", ["clip.mp4", "clip.ts", "clip.mkv"])
def test_video(tmp_path, name):
    path = write_clip(tmp_path / name, (frame[:32, :32].copy() for frame in traffic(4)))

    def read():
        with naming(path):
            for frame in read_frames(path):
                assert frame.pixels.shape[2] == 3 and math.isfinite(frame.time)

    withstands(path, damage_bytes, read, rounds=ROUNDS // 2)


def test_maps(tmp_path):
    pixels = ground(16, 16).astype(np.uint16) * 9
    path = write_map(tmp_path / "map.tif", pixels, blockxsize=16, blockysize=16, compress="deflate")

    def read():
        with naming(path), open_map(path) as raster:
            assert all(0 < side < math.inf for side in raster.resolution() or ())
            block = raster.read((0, 0, 1, 1), (8, 8), raster.stretch())
            assert block is None or block[0].shape == (8, 8, 3)

    withstands(path, damage_bytes, read, rounds=ROUNDS // 2)


def test_areas(tmp_path):
    shape = {"type": "Polygon", "coordinates": [[[8, 47], [9, 47], [9, 48], [8, 47]]]}
    feature = {"type": "Feature", "properties": {"name": "lot"}, "geometry": shape}
    path = made.write(tmp_path / "lot.geojson", json.dumps(feature))

    def read():
        assert all(area.is_valid for area in read_areas(path).values())

    withstands(path, damage_json, read, rounds=ROUNDS // 2)


def test_thresholds(tmp_path):
    save_thresholds(path := tmp_path / "fitted.json", {"motor": 0.4}, {"motor": "scooter"})

    def read():
        assert 0 <= load_thresholds(path, ["motor"])["motor"] <= 1

    withstands(path, damage_json, read)


def test_recipes(tmp_path):
    text = 'extends = "drone"\n' + (SHIPPED / "aeropinworld.toml").read_text()
    path = made.write(tmp_path / "mine.toml", "\n".join(x.split("#")[0] for x in text.split("\n")))

    def read():
        assert 0 < read_recipe(path).optimiser.rate < math.inf

    withstands(path, damage_text, read)


def check_model(model):
    """All that a search takes from its card can be used."""
    card = model.card
    assert 0 <= card.threshold <= 1 and 0 <= card.nms_iou <= 1 and card.max_prompts > 0
    assert "car" in card.template.format("car") and card.knows("?") is False
    assert len(plan(4000, 3000, card.sight, Settings())[0].windows) < 100_000
    assert all(isinstance(word, str) for row in card.aliases.values() for word in row)


def test_checkpoint_cards(tmp_path):
    path = tmp_path / "mine.safetensors"
    embeddings = checkpoint.read_embeddings(STARTER)
    checkpoint.write_checkpoint(path, checkpoint.read_card(STARTER), {}, embeddings)
    withstands(path, damage_tensor_header("skysift"), lambda: check_model(open_model(path)))


def test_bundle_manifests(tmp_path):
    card = checkpoint.read_card(STARTER)
    save_file({"embeddings": checkpoint.read_embeddings(STARTER)}, tmp_path / bundle.EMBEDDINGS)
    (tmp_path / bundle.GRAPHS["float"]).touch()
    files = {path.name: sha256(path) for path in tmp_path.iterdir()}
    manifest = {"format": 1, "card": card.to_dict(), "prompts": card.classes, "files": files}
    text = json.dumps({**manifest, "parameters": 1, "max_tokens": None})

    def read():
        check_model(model := open_model(tmp_path))
        assert model.graphs["float"].is_file()

    withstands(made.write(tmp_path / bundle.MANIFEST, text), damage_json, read, named=tmp_path)


@pytest.mark.parametrize("zipped", [True, False])
def test_imported_checkpoints(tmp_path, zipped):
    """None of these is a whole network, so each must be refused."""

    def saved(rng=None):
        state = {
            "backbone.image_model.stem.conv.weight": torch.zeros(16, 3, 1, 1),
            "neck.top_down_layers.0.attn_block.guide_fc.weight": torch.zeros(1, 7),
        }
        module = torch.nn.Module()
        vars(module).update(_modules={"model": torch.nn.Sequential(torch.nn.Linear(1, 1))})
        content = {"state_dict": state, "model": module if rng and rng.random() < 0.4 else None}
        if rng:
            odd = torch.tensor(1.0), torch.zeros(1).expand(10**6, 10**6), torch.eye(2).to_sparse()
            if rng.random() < 0.3:
                state[rng.choice(list(state))] = rng.choice(odd)
                module._modules["loop"] = module
            else:
                damage_value([content, vars(module)["_modules"], vars(module)], rng)
        torch.save(content, file := io.BytesIO(), _use_new_zipfile_serialization=zipped)
        return file.getvalue()

    def damage(data, rng):
        return damage_bytes(data, rng) if rng.random() < 0.5 else saved(rng)

    def read():
        with pytest.raises(skysift.UsageError, match=r"world\.pt"):
            convert(path, tmp_path / "converted.safetensors")

    (path := tmp_path / "world.pt").write_bytes(saved())
    withstands(path, damage, read)


@pytest.mark.parametrize("name", ["run.json", "detections.jsonl"])
@pytest.mark.parametrize("use", ["detect", "locate", "convert", "review", "evaluate"])
def test_output_folders(tmp_path, name, use):
    photos, out = made.visdrone(tmp_path / "set") / "images", tmp_path / "out"
    write_photo(photos / "a.jpg")
    dataset = read_dataset(photos.parent)

    def detect():
        assert not skysift.detect_files(photos, "car", out, model=Rectangles()).failures

    detect()
    sound = {path: path.read_bytes() for path in (out / "run.json", out / "detections.jsonl")}
    uses = {
        "detect": detect,
        "locate": lambda: locate_run(out),
        "convert": lambda: convert_output(out, "coco"),
        "review": lambda: Run(out),
        "evaluate": lambda: skysift.evaluate(dataset, predictions=out).to_json(),
    }

    def damage(data, rng):
        for path, content in sound.items():
            path.write_bytes(content)
        return damage_for(name)(data, rng)

    withstands(out / name, damage, uses[use], named=out, rounds=ROUNDS // 3)


@pytest.mark.parametrize("name", ["training.json", "metrics.jsonl", "resume.safetensors"])
def test_training_runs(tmp_path, name):
    folder, identity = RunFolder(tmp_path), {"recipe": {"seed": 1}, "data": "abc"}
    with folder.claim(identity, True):
        folder.log({"step": 10, "seconds": 1.5, "loss": 2.0})
        folder.save_state(Position(10, 1.5, 1, 0.2), {"live/weight": torch.zeros(2)})

    def read():
        with folder.claim(identity, False):
            position, _ = folder.load_state()
            assert position.step >= 0 and 0 <= position.seconds < math.inf
            assert all(record["step"] < math.inf for record in folder.metrics())

    damage = damage_tensor_header("position") if "resume" in name else damage_for(name)
    withstands(tmp_path / name, damage, read, named=tmp_path, rounds=ROUNDS // 2)


def test_the_damage_is_the_same_each_time():
    texts = [damage_json(json.dumps(RESULTS).encode(), random.Random(n % 20)) for n in range(40)]
    assert texts[:20] == texts[20:] and len(set(texts)) > 15
