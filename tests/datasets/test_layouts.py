"""Every format, laid out as its makers and the labelling tools do, gives the same boxes."""

import json

import pytest
from evaluation import labelled as made
from evaluation.labelled import SCENE, content, photo, write

from skysift import UsageError
from skysift.datasets.read import read_dataset, splits_of

OTHER = {"z": [("bus", 1, 2, 3, 4)]}


def visdrone_release(root):
    made.visdrone(root / "VisDrone2019-DET-val")
    made.visdrone(root / "VisDrone2019-DET-train", OTHER)
    photo(root / "VisDrone2019-DET-test-challenge/images/q.jpg")


def visdrone_unzipped_by_windows_and_macos(root):
    folder = made.visdrone(root / "download/VisDrone2019-DET-val/VisDrone2019-DET-val")
    write(folder / "images/._a.jpg", "resource fork")
    write(folder / "images/Thumbs.db", "thumbnails")
    (folder / "images/a.jpg").rename(folder / "images/a.JPG")
    (folder / "annotations/b.txt").rename(folder / "annotations/B.TXT")
    (folder / "annotations").rename(folder / "Annotations")


def coco_release(root):
    made.coco(root / "annotations/instances_val2017.json", root / "val2017")
    made.coco(root / "annotations/instances_train2017.json", root / "train2017", scene=OTHER)
    write(root / "annotations/captions_val2017.json", '{"annotations": []}')
    photo(root / "train2017/a.jpg", (50, 50))


def coco_roboflow(root):
    document = made.coco_content()
    for category in document["categories"]:
        category["supercategory"] = "vehicles"
    document["categories"].insert(0, {"id": 0, "name": "vehicles", "supercategory": "none"})
    made.coco(root / "valid/_annotations.coco.json", root / "valid", document)
    made.coco(root / "train/_annotations.coco.json", root / "train", scene=OTHER)


def coco_roboflow_parent_named_like_a_class(root):
    document = made.coco_content()
    for category in document["categories"]:
        category["supercategory"] = "bus"
    document["categories"].insert(0, {"id": 0, "name": "bus", "supercategory": "none"})
    made.coco(root / "valid/_annotations.coco.json", root / "valid", document)


def coco_cvat(root):
    document = made.coco_content()
    for row in document["annotations"]:
        row |= {
            "segmentation": [],
            "iscrowd": 0,
            "attributes": {"occluded": False, "rotation": 0.0},
        }
    made.coco(root / "annotations/instances_default.json", root / "images/default", document)


def coco_label_studio(root):
    stored = "..\\..\\label-studio\\media\\upload\\3\\0f3a9c1e-{}.jpg"
    document = made.coco_content(ids=(("bus", 0), ("car", 1)), file_name=stored)
    made.coco(root / "result.json", root / "images", document)


def coco_with_notes_among_its_annotations(root):
    coco_cvat(root)
    write(root / "annotations/README.txt", "Labelled in May.")


def coco_numbers_as_text(root):
    document = made.coco_content()
    for row in document["annotations"]:
        row |= {"image_id": str(row["image_id"]), "bbox": list(map(str, row["bbox"]))}
    made.coco(root / "labels.JSON", root / "data", document)


def yolo_plain(root):
    made.yolo(root / "set/images/val", root / "set/labels/val")
    write(
        root / "data.yaml",
        "path: set\ntrain: images/train\nval: images/val\nnames: {0: bus, 1: car}",
    )


def yolo_roboflow(root):
    made.yolo(root / "valid/images", root / "valid/labels")
    made.yolo(root.parent / "valid/images", root.parent / "valid/labels", OTHER)
    write(root / "valid/labels/b.txt", "1 0.3 0.5 0.4 0.55 0.35 0.6 0.3 0.5")
    write(
        root / "data.yaml",
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnc: 2\n"
        "names: ['bus', 'car']\nroboflow:\n  workspace: w",
    )


def yolo_from_another_machine(root):
    made.yolo(root / "valid/images", root / "valid/labels")
    write(root / "data.yml", "val: C:\\Users\\Ana\\set\\Valid\\Images\ntest:\nnames: [bus, car]")


def yolo_several_folders(root):
    made.yolo(root / "one/images", root / "one/labels", {"a": SCENE["a"]})
    made.yolo(root / "two/images/deep", root / "two/labels/deep", {"b": SCENE["b"], "c": []})
    write(root / "data.yaml", "path: /gone\nval: [one/images, two/images]\nnames: [bus, car]")


def yolo_cvat_with_tracks(root):
    made.yolo(root / "images/train", root / "labels/train")
    write(root / "labels/train/b.txt", made.yolo_rows(SCENE["b"]).strip() + " 17")
    write(root / "train.txt", "".join(f"data/images/train/{name}.jpg\n" for name in SCENE))
    write(root / "data.yaml", "names:\n  0: bus\n  1: car\npath: ./\ntrain: train.txt")


def yolo_cvat_older(root):
    made.yolo(root / "obj_train_data", root / "obj_train_data")
    write(root / "obj.names", "bus\ncar\n")
    write(root / "obj.data", "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\n")
    write(root / "train.txt", "".join(f"data/obj_train_data/{name}.jpg\n" for name in SCENE))


def yolo_label_studio(root):
    made.yolo(root / "images", root / "labels")
    write(root / "classes.txt", "bus\ncar\n")
    notes = {"categories": [{"id": 0, "name": "bus"}, {"id": 1, "name": "car"}]}
    write(root / "notes.json", json.dumps(notes))


def yolo_with_a_site_named_like_a_split(root):
    made.yolo(root / "images/north", root / "labels/north", {"a": SCENE["a"]})
    made.yolo(root / "images/test_site", root / "labels/test_site", {"b": SCENE["b"], "c": []})
    write(root / "classes.txt", "bus\ncar\n")


def yolo_beside_a_folder_named_like_a_split(root):
    yolo_label_studio(root)
    write(root / "test-run/curves.svg", "<svg/>")


def yolo_roboflow_with_every_picture_in_train(root):
    made.yolo(root / "train/images", root / "train/labels")
    write(
        root / "data.yaml",
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnc: 2\n"
        "names: ['bus', 'car']\nroboflow:\n  workspace: w",
    )


def yolo_labelimg(root):
    made.yolo(root, root)
    (root / "c.txt").unlink()
    (root / "classes.txt").write_bytes(b"\xef\xbb\xbfbus \r\ncar\r\n\r\n")


def yolo_keypoints(root):
    made.yolo(root / "images", root / "labels")
    write(root / "labels/b.txt", made.yolo_rows(SCENE["b"]).strip() + " 0.9 0.9 0.1 0.1")
    write(root / "data.yaml", "val: images\nkpt_shape: [2, 2]\nnames: [bus, car]")


def voc_release(root):
    home = root / "VOCdevkit/VOC2012"
    made.voc(home / "JPEGImages", home / "Annotations", SCENE | OTHER)
    write(home / "ImageSets/Main/val.txt", "a\nb\nc\n")
    write(home / "ImageSets/Main/train.txt", "z\n")


def voc_roboflow(root):
    made.voc(root / "valid", root / "valid")
    made.voc(root / "train", root / "train", OTHER)


def voc_cvat(root):
    made.voc(root / "JPEGImages", root / "Annotations")
    write(root / "Annotations/b.xml", made.voc_text("b", [("car", 60.0, 50.0, 20.0, 10.0)]))
    write(root / "ImageSets/Main/default.txt", "a\nb\nc\n")
    write(root / "labelmap.txt", "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncar:1,2,3::")


def voc_label_studio_with_stale_names(root):
    made.voc(root / "images", root / "Annotations")
    write(root / "Annotations/a.xml", made.voc_text("b", SCENE["a"]))
    (root / "Annotations/b.xml").rename(root / "Annotations/0f3a9c1e-b.xml")


@pytest.mark.parametrize(
    "lay_out",
    [
        value
        for name, value in globals().items()
        if name.startswith(("visd", "coco", "yolo", "voc"))
    ],
)
def test_layout(lay_out, tmp_path, monkeypatch):
    root = tmp_path / "dätä set"
    lay_out(root)
    dataset = read_dataset(root)
    assert content(dataset) == SCENE
    assert dataset.format == "visdrone" or sorted(dataset.classes) == ["bus", "car"]
    monkeypatch.chdir(root)
    assert content(read_dataset(".")) == SCENE


@pytest.mark.parametrize("lay_out", [visdrone_release, coco_release, voc_release, voc_roboflow])
def test_the_training_split_is_another(lay_out, tmp_path):
    lay_out(tmp_path)
    assert {"train", "val"} <= splits_of(tmp_path)
    assert content(read_dataset(tmp_path, split="train")) == OTHER
    with pytest.raises(UsageError, match="no split 'test'"):
        read_dataset(tmp_path, split="test")


def test_a_voc_split_is_not_hidden_by_another_folder_named_like_it(tmp_path):
    voc_roboflow(tmp_path)
    (tmp_path / "training-run").mkdir()
    assert content(read_dataset(tmp_path, split="train")) == OTHER
    made.voc(tmp_path / "train2", tmp_path / "train2")
    with pytest.raises(UsageError, match=r"name one of these datasets: .*train, .*train2"):
        read_dataset(tmp_path, split="train")


def test_a_val_that_repeats_train_is_no_split(tmp_path):
    made.yolo(tmp_path / "images", tmp_path / "labels")
    write(tmp_path / "data.yaml", "train: images\nval: ./images/\nnames: [bus, car]")
    assert splits_of(tmp_path) == {"train"}
    assert read_dataset(tmp_path).split == "train"


def test_case_25_classes_match_by_name_whatever_their_ids(tmp_path):
    for split, ids in {
        "train": (("bus", 0), ("car", 1), ("van", 2)),
        "val": (("van", 7), ("car", 3), ("bus", 90)),
    }.items():
        made.coco(tmp_path / f"{split}.json", tmp_path / split, made.coco_content(ids=ids))
    train, val = (read_dataset(tmp_path, split=split) for split in ("train", "val"))
    assert val.class_ids == {7: "van", 3: "car", 90: "bus"}
    aligned = val.with_classes(train.classes)
    assert content(train) == content(val) == content(aligned) == SCENE
    assert aligned.samples[0].classes.tolist() == train.samples[0].classes.tolist() == [1, 0]
    assert val.with_classes(["bus"]).samples[0].truth.boxes.tolist() == [[100, 10, 150, 30]]


def test_case_26_yaml_paths_resolve_from_the_yaml_and_the_error_lists_them(tmp_path, monkeypatch):
    made.yolo(tmp_path / "elsewhere/valid/images", tmp_path / "elsewhere/valid/labels", OTHER)
    (tmp_path / "elsewhere/here").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere/here")
    file = write(tmp_path / "set/data.yaml", "val: ../valid/images\nnames: [bus, car]")
    with pytest.raises(UsageError, match=r"tried .*set/\.\./valid/images, .*set/valid/images"):
        read_dataset(file)
    made.yolo(tmp_path / "set/valid/images", tmp_path / "set/valid/labels")
    assert content(read_dataset(file)) == SCENE


def test_yaml_names_stay_text(tmp_path):
    made.yolo(tmp_path / "images", tmp_path / "labels")
    write(tmp_path / "data.yaml", "val: images\nnames: [no, 007, null]")
    assert read_dataset(tmp_path).classes == ("no", "007", "null")


def uavdt(root, frames):
    truth = root / "UAV-benchmark-MOTD_v1.0/GT"
    for sequence in ("M0101", "M0203"):
        write(truth / f"{sequence}_gt_whole.txt", "3,1,10,20,30,40,1,1,3\n1,1,5,5,9,9,1,1,1\n")
        write(truth / f"{sequence}_gt.txt", "1,1,5,5,9,9,1,1,-1\n")
        write(truth / f"{sequence}_gt_ignore.txt", "3,7,100,0,50,50,1,-1,-1\n")
        for frame in frames:
            photo(root / f"UAV-benchmark-M/{sequence}/img{frame:06d}.jpg")


def test_uavdt_scores_frames_without_rows_but_does_not_train_on_them(tmp_path):
    uavdt(tmp_path, frames=[1, 2, 3])
    test, train = read_dataset(tmp_path), read_dataset(tmp_path, split="train")
    rows = {"img000001": [("car", 5, 5, 9, 9)], "img000003": [("bus", 10, 20, 30, 40)]}
    assert content(train) == rows
    assert content(test) == rows | {"img000002": []}
    assert (test.samples[0].sequence, train.samples[0].sequence) == ("M0203", "M0101")
    assert [sample.ignored.tolist() for sample in test.samples] == [[], [], [[100, 0, 150, 50]]]
    assert "val" not in splits_of(tmp_path)


def test_uavdt_without_frames_serves_only_for_scoring(tmp_path):
    uavdt(tmp_path, frames=[])
    assert len(read_dataset(tmp_path, need_photos=False).samples) == 3
    with pytest.raises(UsageError, match=r"img000001.jpg is not in .*UAV-benchmark-M/M0203"):
        read_dataset(tmp_path)
