"""Untidy files read like clean ones; doubtful ones name the file, the line and the cause."""

import json

import pytest
from evaluation import labelled as made
from evaluation.labelled import SCENE, content, photo, write
from PIL import Image

from skysift import UsageError
from skysift.datasets.read import read_dataset

CLEAN = made.visdrone_rows(SCENE["a"])
SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "blank lines": ("\n" + CLEAN.replace("\n", "\n \n,,,\n")).encode(),
    "trailing commas": CLEAN.replace("\n", ",\n").encode(),
    "decimals": CLEAN.replace(",", ".0,").encode(),
    "spaces": CLEAN.replace(",", ", ").encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "decimal commas": ("sep=;\n" + CLEAN.replace(",", ",00;")).encode(),
    "quotes": ('"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"').encode(),
    "header": ("bbox_left,bbox_top,bbox_width,bbox_height,score,category\n" + CLEAN).encode(),
    "comment": ("# checked\n" + CLEAN + "\x1a").encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_however_it_was_saved(way, tmp_path):
    made.visdrone(tmp_path)
    (tmp_path / "annotations/a.txt").write_bytes(SAVED[way])
    assert content(read_dataset(tmp_path)) == SCENE


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_yaml_and_xml_from_notepad(encoding, tmp_path):
    made.coco(tmp_path / "coco/labels.json", tmp_path / "coco")
    made.yolo(tmp_path / "yolo/images", tmp_path / "yolo/labels")
    write(tmp_path / "yolo/data.yaml", "val: images\nnames:\n- bus\n- car\n")
    made.voc(tmp_path / "voc", tmp_path / "voc")
    for file in tmp_path.rglob("*.*"):
        if file.suffix != ".jpg":
            file.write_text(file.read_text(), encoding=encoding, newline="\r\n")
    assert [content(read_dataset(folder)) for folder in tmp_path.iterdir()] == [SCENE] * 3


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,2,3,4,1", "expected left, top"),
        ("1,2,3,4,5,1,4,0,0", "expected left, top"),
        ("1,,3,4,1,4,0,0", "a value is missing"),
        ("1\t\t3\t4\t1\t4\t0\t0", "a value is missing"),
        ("1,2,nan,4,1,4,0,0", "'nan' is not a number"),
        ("1,2,3,4,1,car,0,0", "'car' is not a number"),
        ("1,2,3,4,1,12,0,0", "the category must be"),
        ("1,2,-3,4,1,4,0,0", "a size cannot be negative"),
        ("1,2,3,4,0.8,4,-1,-1", "the score of a true box"),
        ("#VALUE!,2,3,4,1,4,0,0", "'#VALUE!' is not a number"),
        ("1.204;2;3;4;1;4;0;0", "'1.204' could be 1204 or 1.204"),
        ("1,204;2;3;4;1;4;0;0", "'1,204' could be 1204 or 1.204"),
    ],
)
def test_a_bad_visdrone_row(row, cause, tmp_path):
    write(made.visdrone(tmp_path) / "annotations/a.txt", f"{CLEAN}\n{row}\n")
    with pytest.raises(UsageError, match=f"a.txt, line 4: {cause}"):
        read_dataset(tmp_path)


def test_a_header_in_another_order_is_not_skipped(tmp_path):
    write(made.visdrone(tmp_path) / "annotations/a.txt", "top,left,height,width\n" + CLEAN)
    with pytest.raises(UsageError, match="line 1: 'top' is not a number; expected left, top"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("labels/a.txt", "\n2 .5 .5 .1 .1", "a.txt, line 2: the class must be one of the 2"),
        ("labels/a.txt", "1 50 50 10 10", "a.txt, line 1: .* not pixels"),
        ("labels/a.txt", "1 .5 .5 .1 .1 .9", "a.txt, line 1: .* these are predictions"),
        ("labels/a.txt", "1 .1 .1 .2 .1 .2 .2 .1", "a.txt, line 1: an outline needs both"),
        ("classes.txt", "bus\n\ncar", "classes.txt, line 2: a blank line"),
        ("classes.txt", "", "classes.txt names no class"),
        ("notes.json", '{"categories": [{"id": 0, "name": "car"}]}', "line 1: class 0 is 'bus'"),
        ("data.yaml", "val: images\nnc: 3\nnames: [bus, car]", "'nc' is 3"),
        ("data.yaml", "val: images\nnames:\n\t- bus", "data.yaml, line 3: not valid YAML"),
        ("images/a.png", "", "a.jpg and .*a.png share a name"),
        ("images/d.jpg", "", "d.jpg: the file is empty"),
    ],
)
def test_a_bad_yolo_file(file, text, message, tmp_path):
    made.yolo(tmp_path / "images", tmp_path / "labels")
    write(tmp_path / "classes.txt", "bus\ncar")
    write(tmp_path / file, text)
    with pytest.raises(UsageError, match=message):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image_id": 9}, "no image has the id 9"),
        ({"category_id": 9}, "no category has the id 9"),
        ({"bbox": [1, 2, 3]}, "too few values"),
        ({"bbox": [1, 2, -3, 4]}, "greater than or equal to 0, but is -3"),
        ({"bbox": [1, 2, float("nan"), 4]}, "finite number"),
    ],
)
def test_a_bad_coco_annotation(change, cause, tmp_path):
    document = made.coco_content()
    document["annotations"][2] |= change
    text = json.dumps(document).replace('{"id": 3,', '\n\n{"id": 3,')
    with pytest.raises(UsageError, match=rf"set.json, line 3: annotations\[2\].*{cause}"):
        read_dataset(write(tmp_path / "set.json", text), need_photos=False)


def test_json_that_ends_early(tmp_path):
    file = made.coco(tmp_path / "set.json", tmp_path)
    write(file, "\n".join(file.read_text().splitlines()[:12]))
    with pytest.raises(UsageError, match=r"set.json: Invalid JSON.* line 12"):
        read_dataset(file)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<xmin>101", "<xmin>left", "a.xml, line 4: <xmin> must be a number"),
        ("<xmin>101", "<xmin>190", "a.xml, line 4: <xmax> or <ymax> is smaller"),
        ("<name>bus", "<name>bus & van", "a.xml, line 4: not valid XML"),
        ("<annotation>", '<!DOCTYPE a [<!ENTITY e "x">]><annotation>', "a.xml: cannot be read"),
        ("<width>200", "<width>400", "a.jpg is 200x100 but its labels say 400x100"),
    ],
)
def test_a_bad_voc_file(old, new, message, tmp_path):
    made.voc(tmp_path, tmp_path)
    write(tmp_path / "a.xml", made.voc_text("a", SCENE["a"]).replace(old, new))
    with pytest.raises(UsageError, match=message):
        read_dataset(tmp_path)


def test_voc_difficult_turned_and_zero_based_boxes(tmp_path):
    made.voc(tmp_path, tmp_path)
    turned = (
        "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
    )
    write(tmp_path / "a.xml", made.voc_text("a", [("car", 40, 40, 20, 10)], turned))
    write(
        tmp_path / "b.xml", made.voc_text("b", [("car", -1, -1, 9, 9)], "<difficult>1</difficult>")
    )
    first, second, _ = (dataset := read_dataset(tmp_path)).samples
    assert first.boxes[0] == pytest.approx([45, 35, 55, 55])
    assert (second.truth.boxes.tolist(), second.crowd.tolist()) == ([[0, 0, 8, 8]], [True])
    assert dataset.flaws.clipped_boxes == []


def test_labels_are_in_the_frame_that_a_viewer_shows(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    file = made.coco(tmp_path / "set.json", tmp_path)
    photo(tmp_path / "a.jpg", (100, 200), exif=exif)
    assert content(read_dataset(file)) == SCENE
    photo(tmp_path / "a.jpg", (200, 100), exif=exif)
    with pytest.raises(UsageError, match="without its EXIF rotation"):
        read_dataset(file)


def test_case_24_boxes_without_area_are_dropped_for_training_but_still_scored(tmp_path):
    rows = "5,5,9,0,1,4,0,0,\n0,0,20,20,0,0,0,0,\n1,1,5,5,0,11,0,0,\n190,90,30,30,1,9,0,0,\n"
    file = write(made.visdrone(tmp_path) / "annotations/a.txt", rows)
    dataset = read_dataset(tmp_path)
    sample = dataset.samples[0]
    assert sample.boxes.tolist() == [[190, 90, 200, 100]]
    assert sample.ignored.tolist() == [[0, 0, 20, 20]]
    assert sample.truth.boxes.tolist() == [[5, 5, 14, 5], [190, 90, 220, 120]]
    assert dataset.flaws.dropped_boxes == [f"{file}, line 1"]
    assert dataset.flaws.clipped_boxes == [f"{file}, line 4"]
    assert f"{file}, line 1" in dataset.describe()


def test_a_subset_is_counted(tmp_path):
    made.visdrone(tmp_path)
    (tmp_path / "images/b.jpg").unlink()
    photo(tmp_path / "images/new.jpg")
    counts = read_dataset(tmp_path).counts()
    assert {kind: count for kind, count in counts.items() if count} == {
        "images": 2,
        "boxes": 2,
        "empty_images": 1,
        "missing_photos": 1,
        "missing_labels": 1,
    }


def test_what_is_no_dataset_or_could_be_two(tmp_path):
    with pytest.raises(UsageError, match="no such file or folder"):
        read_dataset(tmp_path / "typo")
    with pytest.raises(UsageError, match="is not a dataset"):
        read_dataset(tmp_path)
    for name in ("day", "night"):
        made.coco(tmp_path / f"{name}.json", tmp_path)
    with pytest.raises(UsageError, match=r"name one of these datasets: .*day.json, .*night.json"):
        read_dataset(tmp_path)


def test_real_visdrone_files(data, tmp_path):
    counts = read_dataset(data / "VisDrone2019-DET-val").counts()
    assert (counts["images"], counts["boxes"]) == (97, 7351)
    for file in (data / "visdrone-odd-annotations").iterdir():
        (tmp_path / "annotations").mkdir(exist_ok=True)
        (tmp_path / "annotations" / file.name).write_bytes(file.read_bytes())
        photo(tmp_path / "images" / f"{file.stem}.jpg", (2000, 1500))
    odd = read_dataset(tmp_path)
    assert (len(odd.samples), len(odd.flaws.dropped_boxes)) == (4, 1)
