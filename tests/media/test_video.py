from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from jobs.standin import ground, paint, traffic, write_clip

from skysift.errors import InputError
from skysift.media.video import Mark, list_marks, read_frames


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_case_19_frames_are_turned_as_opencv_plays_them(tmp_path, rotation):
    stored = paint(ground(96, 64), [(0, 0, 30, 16)])
    path = write_clip(tmp_path / "a.mp4", [stored] * 2, rotation=rotation)
    ours = next(read_frames(path)).pixels.astype(int)
    assert np.abs(ours - np.rot90(stored, rotation // 90)).mean() < 4
    assert np.abs(ours - cv2.VideoCapture(str(path)).read()[1][..., ::-1]).mean() < 4


@pytest.mark.parametrize("suffix", [".mp4", ".ts"])
@pytest.mark.parametrize(
    "times",
    [
        [Fraction(n, 30) for n in range(15)] + [Fraction(n, 10) for n in range(5, 15)],
        [Fraction(1001 * n, 30_000) for n in range(25)],
    ],
    ids=["30 then 10", "29.97"],
)
def test_case_20_times_come_from_timestamps(tmp_path, times, suffix):
    path = write_clip(tmp_path / f"a{suffix}", traffic(25), times)
    found = [(frame.number, frame.time) for frame in read_frames(path)]
    assert found == [(number, round(float(time), 6)) for number, time in enumerate(times)]
    assert list_marks(path) == found


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".avi", ".h264"])
def test_starting_part_way_gives_the_very_same_frames(tmp_path, suffix):
    path = write_clip(tmp_path / f"a{suffix}", traffic(40))
    every = list(read_frames(path))
    assert len(every) == 40
    assert (np.diff([frame.time for frame in every]) > 0).all()
    for first in (0, 12, 15, 27):
        part = list(read_frames(path, 3, Mark(first, every[first].time), every[36].time))
        assert [frame.number for frame in part] == list(range(first, 37, 3))
        assert all((frame.pixels == every[frame.number].pixels).all() for frame in part)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_file_cut_short_gives_its_frames_and_then_says_so(tmp_path, name):
    options = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = write_clip(tmp_path / name, traffic(60), options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames = []
    with pytest.raises(InputError, match="ends early"):
        frames.extend(read_frames(path))
    assert 10 < len(frames) < 50


def test_a_playlist_named_like_a_video_is_not_followed(tmp_path):
    write_clip(tmp_path / "private.mp4", traffic(3))
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(InputError, match="no video"):
        next(read_frames(tmp_path / "a.mp4"))


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirror", ["hflip", "vflip"])
def test_a_mirrored_video_is_turned_and_then_mirrored(tmp_path, degrees, mirror):
    pixels = next(traffic(1))
    with av.open(str(tmp_path / "clip.mp4"), "w") as container:
        stream = container.add_stream("h264", rate=1, width=192, height=128, options={"crf": "1"})
        stream.set_display_rotation(degrees, **{mirror: True})
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(pixels)), *stream.encode()])
    expected = np.flip(np.rot90(pixels, degrees // 90), int(mirror == "hflip"))
    (frame,) = read_frames(tmp_path / "clip.mp4")
    assert np.abs(frame.pixels - expected.astype(int)).mean() < 4


def test_an_odd_colour_matrix_costs_at_most_its_own_video(tmp_path):
    def tagged(matrix):
        with av.open(str(tmp_path / "clip.mp4"), "w") as container:
            stream = container.add_stream("h264", rate=1, width=192, height=128)
            stream.cctx.colorspace = matrix
            picture = av.VideoFrame.from_ndarray(next(traffic(1))).reformat(format="yuv420p")
            container.mux([*stream.encode(picture), *stream.encode()])
        return next(read_frames(tmp_path / "clip.mp4")).pixels

    unspecified, reserved, ycgco = 2, 3, 8
    np.testing.assert_array_equal(tagged(reserved), tagged(unspecified))
    with pytest.raises(InputError, match="cannot be converted"):
        tagged(ycgco)
