import io
import logging
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visado.errors import DataError
from visado.images.decoding import MAX_BYTES, decode, is_16_bit, misnamed, read_bytes
from visado.images.depth import DepthUnknown, white_of

RGB = cv2.resize(np.random.default_rng(0).integers(0, 256, (12, 16, 3), dtype=np.uint8), (83, 61))
GREY = RGB[..., 0]
ORDINARY = [
    ("jpeg", {}),
    ("jpeg", {"progressive": True, "subsampling": 0}),
    ("png", {}),
    ("tiff", {}),
    ("tiff", {"compression": "tiff_lzw"}),
    ("bmp", {}),
    ("webp", {}),
    ("webp", {"lossless": True}),
]


def saved(picture, format, **options):
    file = io.BytesIO()
    (PIL.Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(
        file, format, **options
    )
    return file.getvalue()


def by_pillow(data):
    return np.array(PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data))).convert("RGB"))


def by_opencv(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


@pytest.mark.parametrize("pixels", [RGB, RGB[:1, :1], RGB[:1]], ids=["whole", "one pixel", "one row"])
@pytest.mark.parametrize(("format", "options"), ORDINARY)
def test_an_ordinary_file_has_the_pixels_of_opencv(format, options, pixels):
    data = saved(pixels, format, **options)
    image = decode(data)
    assert (image.format, image.rules) == (format, ())
    assert image.pixels.flags.c_contiguous
    np.testing.assert_array_equal(image.pixels, by_opencv(data), strict=True)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["jpeg", "png", "tiff", "webp"])
def test_exif_orientation_is_applied(format, orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    upright = PIL.Image.fromarray(decode(saved(RGB, format)).pixels)
    upright.getexif()[0x0112] = orientation
    image = decode(saved(RGB, format, exif=exif))
    assert image.rules == (() if orientation == 1 else ("rotated by EXIF",))
    np.testing.assert_array_equal(image.pixels, PIL.ImageOps.exif_transpose(upright))


@pytest.mark.parametrize(
    ("mode", "formats", "rules"),
    [
        ("L", "jpeg png tiff bmp", ("grey made RGB",)),
        ("1", "png tiff bmp", ("grey made RGB",)),
        ("LA", "png tiff", ("alpha dropped", "grey made RGB")),
        ("RGBA", "png tiff webp", ("alpha dropped",)),
        ("P", "png bmp", ("palette made RGB",)),
        ("P", "tiff", ()),
        ("CMYK", "jpeg tiff", ("CMYK made RGB",)),
    ],
)
def test_other_colour_modes_agree_with_pillow(mode, formats, rules):
    four = np.dstack([RGB, GREY[::-1]])
    picture = PIL.Image.frombytes("CMYK" if mode == "CMYK" else "RGBA", (83, 61), four.tobytes())
    picture = picture.convert("RGB").quantize() if mode == "P" else picture.convert(mode)
    for format in formats.split():
        data = saved(picture, format)
        image = decode(data)
        assert image.rules == rules, format
        np.testing.assert_array_equal(image.pixels, by_pillow(data), format, strict=True)


@pytest.mark.parametrize("extension", [".png", ".tiff"])
@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_a_16_bit_file_keeps_its_full_depth(bits, extension):
    deep = RGB.astype(np.uint16) << (bits - 8)
    data = cv2.imencode(extension, deep[..., ::-1])[1].tobytes()
    image = decode(data, bits)
    assert (image.rules, image.brightest) == ((f"16-bit file read as {bits}-bit",), deep.max())
    np.testing.assert_allclose(image.pixels / white_of(image.pixels), deep / (2**bits - 1), atol=1e-5)
    assert is_16_bit(data)
    assert not is_16_bit(cv2.imencode(extension, RGB)[1].tobytes())


def test_a_16_bit_file_is_never_read_at_a_guessed_depth_or_one_too_low():
    data = saved(np.full((4, 4), 1024, np.uint16), "png")
    with pytest.raises(DepthUnknown):
        decode(data)
    with pytest.raises(DataError, match="1024, which is too high for bit_depth = 10"):
        decode(data, 10)


@pytest.mark.parametrize(
    ("options", "rules", "error"),
    [
        ({"compression": "zstd"}, (), 0),
        ({"compression": "lzma"}, (), 0),
        ({}, ("YCbCr made RGB",), 3),
        ({"compression": "tiff_lzw"}, ("YCbCr made RGB",), 3),
    ],
)
def test_rarer_kinds_of_tiff_are_read_only_when_whole(options, rules, error):
    data = saved(PIL.Image.fromarray(RGB).convert("YCbCr" if rules else "RGB"), "tiff", **options)
    image = decode(data)
    assert image.rules == rules
    np.testing.assert_allclose(image.pixels.astype(int), RGB, atol=error)
    with pytest.raises(DataError, match="cut short"):
        decode(data[: len(data) // 2])


def by_tifffile(pixels, **options):
    pytest.importorskip("tifffile").imwrite(file := io.BytesIO(), pixels, **options)
    return file.getvalue()


@pytest.mark.parametrize("file", [{}, {"bigtiff": True}, {"byteorder": ">"}], ids=str)
@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (RGB.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate", "tile": (16, 32)}),
        (RGB.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate", "compression": "lzma"}),
        (RGB, {"compression": "lzma"}),
        (RGB, {"compression": "lzma", "predictor": True, "tile": (32, 32)}),
        (GREY, {"compression": "lzma"}),
    ],
    ids=["tiled planar", "planar", "colour", "tiled with a predictor", "grey"],
)
def test_rarer_kinds_of_tiff_keep_their_depth(stored, options, kind, file):
    scale = 251 if kind is np.uint16 else 1
    expected = RGB if stored.ndim == 3 else np.dstack([GREY] * 3)
    data = by_tifffile(stored.astype(kind) * scale, **options, **file)
    np.testing.assert_array_equal(decode(data, 16).pixels, expected.astype(kind) * scale, strict=True)
    with pytest.raises(DataError, match="cut short"):
        decode(data[:-40], 16)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("pixels", [RGB, GREY.astype(np.uint16) * 251], ids=["colour", "deep"])
def test_a_rarer_tiff_is_turned_upright(pixels, orientation):
    rare, usual = (
        decode(saved(pixels, "tiff", compression=compression, tiffinfo={274: orientation}), 16)
        for compression in ("zstd", "tiff_lzw")
    )
    assert sorted(rare.rules) == sorted(usual.rules)
    np.testing.assert_array_equal(rare.pixels, usual.pixels, strict=True)


def with_odd_scan_header(data):
    at = data.index(b"\xff\xda")
    end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
    return data[: end - 3] + bytes(3) + data[end:]


JPEG_QUIRKS = {
    "odd scan header": with_odd_scan_header,
    "JFIF 0.00": lambda data: data.replace(b"JFIF\0\1\1", b"JFIF\0\0\0"),
    "stray bytes in the header": lambda data: data.replace(b"\xff\xdb", b"stray\xff\xdb", 1),
    "a few bytes before the end": lambda data: data[:-2] + bytes(range(40)) + data[-2:],
    "long padding": lambda data: data[:-2] + bytes(5000) + data[-2:],
}


@pytest.mark.parametrize("pixels", [RGB, GREY], ids=["colour", "grey"])
@pytest.mark.parametrize(
    ("quirk", "progressive"), [*product(JPEG_QUIRKS, [False]), *product(list(JPEG_QUIRKS)[1:], [True])]
)
def test_a_harmless_jpeg_quirk_is_read_and_hides_no_damage(quirk, progressive, pixels):
    clean = saved(pixels, "jpeg", progressive=progressive)
    odd = JPEG_QUIRKS[quirk](clean)
    assert odd != clean
    np.testing.assert_array_equal(decode(odd).pixels, decode(clean).pixels)
    for damaged in (odd[: len(clean) - 200], odd[: len(clean) - 200] + odd[-2:]):
        with pytest.raises(DataError, match="cut short"):
            decode(damaged)


def test_floats_from_0_to_1_are_scaled():
    image = decode(saved(GREY / np.float32(255), "tiff"))
    assert image.rules == ("float read from 0 to 1", "grey made RGB")
    np.testing.assert_array_equal(image.pixels[..., 2], GREY.astype(np.uint16) * 257, strict=True)


@pytest.mark.parametrize("value", [np.float32(2), np.float32(-1), np.float32("nan"), np.int32(7)])
def test_pixels_with_no_known_white_are_refused(value):
    with pytest.raises(DataError, match="8 or 16 bits"):
        decode(saved(np.full((4, 4), value), "tiff"))


@pytest.mark.parametrize("format", ["mpo", "png", "tiff", "webp"])
def test_the_first_of_several_pictures_is_read(format):
    data = saved(RGB, format, save_all=True, append_images=[PIL.Image.fromarray(~RGB)], lossless=True)
    image = decode(data)
    assert "first of several pictures" in image.rules
    np.testing.assert_array_equal(image.pixels, by_pillow(data))


def test_a_large_tiff_in_one_strip_is_read():
    noise = np.random.default_rng(0).integers(0, 256, (7400, 7400), dtype=np.uint8)
    data = saved(noise, "tiff", compression="packbits", strip_size=2**30)
    assert np.array_equal(decode(data).pixels[..., 0], noise)


@pytest.mark.parametrize(("format", "options"), ORDINARY)
def test_a_file_cut_short_is_refused_quietly(format, options, capfd, caplog):
    data = saved(RGB, format, **options)
    with caplog.at_level(logging.DEBUG):
        for length in np.linspace(16, len(data) - 30, 20, dtype=int):
            with pytest.raises(DataError, match="cut short"):
                decode(data[:length])
    assert capfd.readouterr().err == ""
    assert not [record for record in caplog.records if record.name.startswith("pyvips")]


@pytest.mark.parametrize("format", ["jpeg", "png"])
def test_a_file_with_a_piece_missing_is_refused(format):
    data = saved(RGB, format)
    with pytest.raises(DataError, match="damaged"):
        decode(data[: len(data) // 2] + data[-200:])


@pytest.mark.parametrize("quirk", [bytes, with_odd_scan_header])
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("subsampling", [0, 1, 2])
@pytest.mark.parametrize("rows", [8, 61])
def test_a_jpeg_that_has_lost_only_its_last_rows_is_refused(rows, subsampling, mode, quirk):
    data = quirk(saved(PIL.Image.fromarray(RGB[:rows]).convert(mode), "jpeg", subsampling=subsampling))
    assert decode(data).pixels.shape == (rows, 83, 3)
    with pytest.raises(DataError, match="damaged"):
        decode(data[:-30] + data[-2:])


def test_a_png_with_any_changed_byte_of_its_pixels_is_refused():
    data = saved(RGB[:20, :5], "png", compress_level=0)  # Stored, so only the checksums can tell.
    for at in range(data.index(b"IDAT") + 4, data.index(b"IEND") - 4):
        with pytest.raises(DataError, match="damaged"):
            decode(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("pixels", [RGB, GREY], ids=["colour", "grey"])
def test_a_turned_jpeg_is_the_same_with_and_without_a_quirk(pixels, orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    data = saved(pixels, "jpeg", exif=exif)
    plain, odd = decode(data), decode(with_odd_scan_header(data))
    assert plain.rules == odd.rules
    np.testing.assert_array_equal(plain.pixels, odd.pixels, strict=True)
    np.testing.assert_array_equal(plain.pixels, by_opencv(data), strict=True)


@given(st.sampled_from(ORDINARY), st.integers(0, 200), st.binary(min_size=1, max_size=4))
def test_a_damaged_header_raises_nothing_but_a_data_error(kind, place, junk):
    data = saved(RGB, kind[0], **kind[1])
    with suppress(DataError):
        assert decode(data[:place] + junk + data[place + len(junk) :]).pixels.shape[2] == 3


def test_odd_metadata_does_no_harm():
    for format in ("jpeg", "png", "tiff"):
        odd = saved(RGB, format, icc_profile=b"no profile" * 30, tiffinfo={65000: "private tag"})
        np.testing.assert_array_equal(decode(odd).pixels, decode(saved(RGB, format)).pixels)


def test_a_damaged_file_does_not_affect_other_threads():
    def outcome(data):
        with suppress(DataError):
            return decode(data).pixels.tobytes()

    good = saved(RGB, "jpeg")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(outcome, [good, good[:-300]] * 50)) == [by_opencv(good).tobytes(), None] * 50


@pytest.mark.parametrize("data", [b"<svg width='9' height='9'/>", b"%PDF-1.7", saved(RGB, "gif")], ids=len)
def test_other_formats_are_refused(data):
    with pytest.raises(DataError, match="not a JPEG, PNG"):
        decode(data)


def claiming_a_side_of(side, format):
    data = bytearray(saved(RGB, format))
    if format == "png":
        struct.pack_into(">II", data, 16, side, side)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    elif format == "jpeg":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    elif format == "bmp":
        struct.pack_into("<II", data, 18, side, side)
    else:
        for tag in (256, 257, 278):  # width, height, rows per strip
            struct.pack_into("<I", data, data.index(struct.pack("<HHI", tag, 4, 1)) + 8, side)
    return data


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
def test_input_past_the_limits_is_refused_under_a_memory_cap(tmp_path):
    for format in ("bmp", "jpeg", "png", "tiff"):
        (tmp_path / format).write_bytes(claiming_a_side_of(30_000, format))
    with (tmp_path / "very long").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    script = """
import pathlib, resource, sys, psutil, pyvips
from visado.images.decoding import DataError, decode, read_bytes
cap = psutil.Process().memory_info().vms + 300 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        decode(read_bytes(path))
    except DataError as error:
        print(error)
"""
    run = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True)
    assert run.stdout.splitlines() == [
        *["30000 x 30000 pixels is above the limit of 200 megapixels"] * 4,
        "the file is above the limit of 1,000 MB",
    ]


def test_a_path_with_no_image_gives_the_reason_and_no_name(tmp_path):
    (tmp_path / "empty.png").touch()
    for name, reason in [
        ("gone.png", "the file is missing"),
        (".", "not a file"),
        ("empty.png", "the file is empty"),
    ]:
        with pytest.raises(DataError, match=f"^{reason}$"):
            decode(read_bytes(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "format", "expected"),
    [
        ("a.JPG", "png", True),
        ("a.JPEG", "jpeg", False),
        ("a.tif", "tiff", False),
        ("1.2.840", "dicom", False),
    ],
)
def test_misnamed(name, format, expected):
    assert misnamed(Path(name), format) is expected


@pytest.mark.real
def test_odd_files_from_the_wild(real_data):
    found = set()
    for path in (real_data / "maize/odd").glob("*/*"):
        image = decode(read_bytes(path))
        found.add((*image.rules, misnamed(path, image.format)))
        np.testing.assert_array_equal(image.pixels, by_pillow(path.read_bytes()))
    assert found == {
        ("rotated by EXIF", False),
        ("alpha dropped", True),
        ("first of several pictures", False),
        ("CMYK made RGB", False),
    }


@pytest.mark.real
def test_real_photographs_have_the_pixels_of_opencv(real_data):
    paths = [*(real_data / "maize/test").glob("*/*"), *(real_data / "idrid/grading/test").iterdir()]
    assert len(paths) == 513
    for path in paths:
        assert np.array_equal(decode(read_bytes(path)).pixels, cv2.imread(str(path))[..., ::-1]), path.name
