import os

import pytest

from skysift.errors import UsageError
from skysift.media.sources import list_sources


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


def test_a_card_is_searched_in_order_without_its_clutter(tmp_path):
    photos = touch(tmp_path, "a.jpeg", "B.JPG", "DCIM/100MEDIA/DJI_0001.Tif", "поле [1]/写真.PNG")
    touch(tmp_path, "._B.JPG", ".Trashes/old.jpg", "B.JPG.aux.xml", "Thumbs.db", "@eaDir/B.jpg")
    touch(tmp_path, "#recycle/B.JPG", "lost+found/B.JPG", "PRIVATE/M4ROOT/THMBNL/C0001T01.JPG")
    assert list_sources([tmp_path]) == photos


def test_each_file_comes_once_in_the_order_given(tmp_path):
    first, second = touch(tmp_path, "card/1.jpg", "card/2.jpg")
    (tmp_path / "card" / "loop").symlink_to(tmp_path)
    again = tmp_path / "card" / ".." / "card" / "2.jpg"
    assert list_sources([second, tmp_path / "card", again, tmp_path]) == [second, first]


def test_outputs_are_never_read_back(tmp_path):
    photos = touch(tmp_path, "1.jpg")
    touch(tmp_path, "out/1.jpg", "old/run.json", "old/detections.jsonl", "old/crops/1.jpg")
    assert list_sources([tmp_path], exclude=tmp_path / "out") == photos
    with pytest.raises(UsageError, match="both a source and the output"):
        list_sources([tmp_path], exclude=tmp_path)


def test_a_file_named_outright_is_kept(tmp_path):
    named = touch(tmp_path, "download", ".hidden/1.jpg")
    assert list_sources([named[0], tmp_path / ".hidden"]) == named


def test_nothing_to_read_is_a_usage_error(tmp_path):
    touch(tmp_path, "notes.txt")
    with pytest.raises(UsageError, match="nothing to read"):
        list_sources([tmp_path])
    with pytest.raises(UsageError, match=r"no file or folder named .*gone\.jpg"):
        list_sources([tmp_path / "gone.jpg"])


def test_a_locked_folder_inside_costs_only_itself(tmp_path, monkeypatch):
    first, locked, last = touch(tmp_path, "a.jpg", "b/1.jpg", "c.jpg")

    def scandir(folder, real=os.scandir):
        if folder == locked.parent:
            raise PermissionError(13, "Permission denied")
        return real(folder)

    monkeypatch.setattr(os, "scandir", scandir)
    assert list_sources([tmp_path]) == [first, locked.parent, last]
