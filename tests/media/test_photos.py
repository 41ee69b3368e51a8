import io
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from rasterio.enums import ColorInterp

from skysift.errors import InputError, UsageError
from skysift.media.headers import photo_size
from skysift.media.orientation import to_stored
from skysift.media.photos import as_pixels, read_photo

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

RGB = cv2.resize(np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8), (96, 64))
GREY = RGB[..., 1]


def encoded(kind, pixels=RGB, **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind, **options)
    return buffer.getvalue()


def write_raster(path, samples, roles=None, **options):
    height, width, count = samples.shape
    shape = {"width": width, "height": height, "count": count, "dtype": samples.dtype}
    with rasterio.open(path, "w", **shape, **options) as dataset:
        if roles:
            dataset.colorinterp = [ColorInterp[role] for role in roles]
        dataset.write(np.moveaxis(samples, -1, 0))
    return path


def difference(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).max()


@pytest.fixture
def saved(tmp_path):
    def save(content, name="photo.JPG"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(10))
def test_case_12_every_rotation_matches_pillow(saved, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(kind, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    path = saved(content)
    pixels = read_photo(path).pixels
    assert difference(pixels, np.asarray(expected)) <= 1
    assert pixels.flags.c_contiguous
    assert photo_size(path) == expected.size
    assert difference(as_pixels(Image.open(io.BytesIO(content))), pixels) <= 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_shown_points_map_back_to_the_sensor(saved, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    shown = read_photo(saved(encoded("PNG", exif=exif))).pixels
    x, y = to_stored(np.array([10.5, 20.5]), (96, 64), orientation).astype(int)
    assert (RGB[y, x] == shown[20, 10]).all()


def test_case_13_mpo_gives_its_main_frame_and_is_left_alone(saved):
    content = encoded("MPO", save_all=True, append_images=[Image.new("RGB", (16, 8))], quality=95)
    path = saved(content)
    assert Image.open(path).format == "MPO"
    assert difference(read_photo(path).pixels, RGB) < 25
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *[("JPEG", mode) for mode in ("L", "CMYK")],
        *[("PNG", mode) for mode in ("1", "L", "LA", "P", "RGBA")],
        *[("TIFF", mode) for mode in ("1", "L", "LA", "P", "RGBA", "CMYK")],
        ("BMP", "P"),
    ],
)
def test_colour_modes_match_pillow(tmp_path, kind, mode):
    Image.fromarray(RGB).convert(mode).save(tmp_path / "снимок 写真", kind)
    expected = np.asarray(Image.open(tmp_path / "снимок 写真").convert("RGB"))
    assert difference(read_photo(tmp_path / "снимок 写真").pixels, expected) <= 1


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
def test_alpha_hides_what_a_viewer_does_not_show(saved, kind):
    alpha = np.full(GREY.shape, 255, np.uint8)
    alpha[:, :30] = 0
    pixels = read_photo(
        saved(encoded(kind, np.dstack([RGB, alpha]), lossless=True, exact=True))
    ).pixels
    assert not pixels[:, :30].any()
    assert (pixels[:, 30:] == RGB[:, 30:]).all()


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("full", [1023, 4095, 16383, 65535])
def test_deep_colour_looks_like_its_8_bit_copy(tmp_path, suffix, full):
    samples = (RGB / 255 * full).round().astype(np.uint16)
    cv2.imwrite(str(tmp_path / f"deep.{suffix}"), samples[..., ::-1])
    photo = read_photo(tmp_path / f"deep.{suffix}")
    assert photo.stretch == (0, full)
    assert (photo.pixels == RGB).all()
    assert (as_pixels(samples) == RGB).all()


def test_case_14_a_narrow_16_bit_range_is_spread_out_despite_margins_and_hot_pixels(tmp_path):
    samples = np.linspace(7000, 7400, GREY.size).reshape(64, 96, 1).astype(np.uint16)
    samples[:, :20], samples[5, 50] = 0, 65535
    photo = read_photo(write_raster(tmp_path / "thermal.tif", samples, nodata=0))
    assert photo.stretch == pytest.approx((7000, 7400), abs=3)
    assert len(np.unique(photo.pixels)) > 240


@pytest.mark.parametrize(
    ("order", "roles"),
    [
        ([0, 1, 2, 3], ["red", "green", "blue", "undefined"]),
        ([0, 1, 2, 3], ["red", "green", "blue", "alpha"]),  # how GDAL marks a fourth band unasked
        ([2, 1, 0, 3, 3], ["blue", "green", "red", "undefined", "undefined"]),
    ],
)
def test_case_15_near_infrared_is_not_taken_for_colour(tmp_path, order, roles):
    samples = np.dstack([RGB, GREY // 2 + 1])[..., order]
    path = write_raster(tmp_path / "bands.tif", samples, roles, photometric="MINISBLACK")
    assert (read_photo(path).pixels == RGB).all()
    assert photo_size(path) == (96, 64)


@pytest.mark.parametrize(
    "options", [{"bigtiff": "YES"}, {"endianness": "BIG"}, {"bigtiff": "YES", "endianness": "BIG"}]
)
def test_tiff_layouts(tmp_path, options):
    path = write_raster(tmp_path / "big.tif", RGB, **options)
    assert (read_photo(path).pixels == RGB).all()
    assert photo_size(path) == (96, 64)


def test_harmless_jpeg_oddities_change_nothing(saved):
    content = encoded("JPEG")
    clean = read_photo(saved(content)).pixels
    scan = content.index(b"\xff\xda")
    for odd in (content[:-2], content + bytes(500), content[:scan] + b"\0\0" + content[scan:]):
        assert difference(read_photo(saved(odd)).pixels, clean) <= 1


@pytest.mark.parametrize("share", [0.02, 0.3, 0.9])
@pytest.mark.parametrize(
    "content",
    [
        encoded("JPEG", quality=95),
        encoded("JPEG", quality=95, progressive=True),
        encoded("PNG"),
        encoded("PNG", GREY.astype(np.uint16) * 257),
        encoded("TIFF"),
        encoded("TIFF", compression="tiff_lzw"),
        encoded("WEBP", quality=100),
        encoded("BMP"),
    ],
    ids=["jpeg", "progressive", "png", "png16", "tiff", "lzw", "webp", "bmp"],
)
def test_a_file_cut_short_is_never_half_read(saved, content, share, capfd):
    with pytest.raises(InputError, match=r"ends early|cut short"):
        read_photo(saved(content[: int(len(content) * share)]))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"<html>Not found</html>", "not a picture"),
        (encoded("JPEG", quality=95)[:1500], "the file ends early: 1,500 bytes of a JPEG"),
    ],
    ids=["empty", "html", "cut"],
)
def test_errors_give_the_cause(saved, content, cause):
    with pytest.raises(InputError, match=cause):
        read_photo(saved(content))
    with pytest.raises(InputError, match=rf"photo\.JPG: .*{cause}"):
        as_pixels(saved(content))


def test_a_missing_file_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_photo(tmp_path / "gone.jpg")


@pytest.mark.filterwarnings("ignore")
@given(
    st.sampled_from(["JPEG", "PNG", "TIFF", "WEBP", "BMP"]),
    st.integers(4, 200),
    st.binary(min_size=1, max_size=2),
)
def test_damage_gives_pixels_or_an_input_error(tmp_path_factory, kind, place, junk):
    content = bytearray(encoded(kind))
    content[place : place + len(junk)] = junk
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(content)
    try:
        pixels = read_photo(path).pixels
    except InputError as error:
        assert str(error)
    else:
        assert pixels.shape == (*photo_size(path)[::-1], 3)


def test_the_pixel_limit_is_ours_and_is_judged_from_the_header(saved):
    def claiming(width, height):
        content = encoded("PNG")
        header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
        return saved(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])

    guard = Image.MAX_IMAGE_PIXELS
    assert photo_size(claiming(20_000, 12_000)) == (20_000, 12_000)
    with pytest.raises(InputError, match="past the limit of 500 megapixels"):
        read_photo(claiming(60_000, 60_000))
    assert guard == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize(
    "array",
    [
        RGB / 255,
        RGB.astype(np.float32),
        RGB.astype(int),
        np.asfortranarray(RGB),
        np.dstack([RGB, GREY | 1]),
    ],
    ids=["0-1", "0-255", "int64", "strided", "alpha"],
)
def test_arrays(array):
    pixels = as_pixels(array)
    assert pixels.dtype == np.uint8
    assert pixels.flags.c_contiguous
    assert (pixels == RGB).all()


def test_a_dull_colour_array_is_not_stretched():
    dull = RGB // 16 + 100
    assert (as_pixels(dull / 255) == dull).all()
    assert (as_pixels(dull.astype(int)) == dull).all()


def test_grey_arrays_and_missing_values():
    assert (as_pixels(GREY) == GREY[..., None]).all()
    samples = GREY / 255
    samples[0] = np.nan
    assert (as_pixels(samples)[1:] == GREY[1:, :, None]).all()
    assert not as_pixels(samples)[0].any()


@pytest.mark.parametrize(
    "wrong", [RGB.transpose(2, 0, 1), RGB[None], RGB[:0], RGB.astype(str), b"x"]
)
def test_what_is_no_picture_is_refused(wrong):
    with pytest.raises(UsageError, match="a picture"):
        as_pixels(wrong)


def test_a_jpeg_needs_no_heavy_library(saved):
    code = "import sys, skysift.media.photos as p; p.read_photo(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", code, saved(encoded("JPEG"))], text=True
    )
    assert not {"rasterio", "cv2", "torch"} & set(loaded.split())


def test_a_real_dji_photo(data):
    path = data / "survey" / "DJI_0031.JPG"
    assert difference(read_photo(path).pixels, np.asarray(Image.open(path))) <= 1
