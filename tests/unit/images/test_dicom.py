import io
import sys

import cv2
import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from visado.errors import DataError
from visado.images.decoding import decode
from visado.images.depth import to_8_bits

RGB = cv2.resize(np.random.default_rng(0).integers(0, 256, (6, 8, 3), dtype=np.uint8), (64, 48))
CT = np.array([[0, 864, 964, 1064, 1264, 4000]], np.uint16)  # Hounsfield units + 1024
RESCALE = {"RescaleSlope": 1, "RescaleIntercept": -1024}
WINDOW = {"WindowCenter": [40, 500], "WindowWidth": [400, 2000]}
CT_SHOWN = [0, 0, 64, 128, 255, 255]  # by the formula of DICOM PS3.3, C.11.2.1.2.1


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return dataset


def dicom(pixels, kind="MONOCHROME2", **elements):
    dataset = item(SOPClassUID=uid.SecondaryCaptureImageStorage)
    dataset.set_pixel_data(pixels, kind, pixels.itemsize * 8)
    dataset.update(elements)
    return dataset


def saved(dataset):
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def encapsulated(frame, syntax):
    dataset = dicom(RGB, "RGB", PhotometricInterpretation="YBR_FULL_422", PixelData=encapsulate([frame]))
    dataset.file_meta.TransferSyntaxUID = syntax
    return saved(dataset)


def first_row(dataset):
    return to_8_bits(decode(saved(dataset)).pixels)[0, :, 1].tolist()


def test_rgb_is_untouched_even_behind_a_tiff_preamble():
    dataset = dicom(RGB, "RGB")
    dataset.preamble = b"II*\0".ljust(128, b"\0")
    image = decode(saved(dataset))
    assert (image.format, image.rules) == ("dicom", ())
    np.testing.assert_array_equal(image.pixels, RGB, strict=True)


def test_the_first_window_applies_after_the_rescale():
    image = decode(saved(dicom(CT, **RESCALE, **WINDOW)))
    assert to_8_bits(image.pixels)[0, :, 0].tolist() == CT_SHOWN
    assert image.rules == ("DICOM modality LUT applied", "DICOM window applied", "grey made RGB")


def test_an_enhanced_file_has_its_window_in_functional_groups():
    dataset = dicom(
        np.stack([CT, CT * 0]),
        SharedFunctionalGroupsSequence=[item(PixelValueTransformationSequence=[item(**RESCALE)])],
        PerFrameFunctionalGroupsSequence=[item(FrameVOILUTSequence=[item(**WINDOW)]), item()],
    )
    assert first_row(dataset) == CT_SHOWN
    assert "first of several pictures" in decode(saved(dataset)).rules


def test_monochrome1_is_inverted_after_the_window():
    assert first_row(dicom(CT, "MONOCHROME1", **RESCALE, **WINDOW)) == [255 - value for value in CT_SHOWN]


def test_a_voi_table_wins_over_a_window():
    table = item()
    table.add_new("LUTDescriptor", "US", [3, 10, 12])
    table.add_new("LUTData", "US", [0, 819, 4095])
    stored = np.array([[0, 10, 11, 12, 99]], np.uint16)
    assert first_row(dicom(stored, VOILUTSequence=[table], **WINDOW)) == [0, 0, 51, 255, 255]


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        (np.array([[10, 20, 60]], np.uint8), [10, 20, 60]),
        (np.array([[10, 20, 60]], np.uint16), [0, 51, 255]),
        (np.array([[-30000, -18000, 30000]], np.int16), [0, 51, 255]),
        (np.array([[7, 7, 7]], np.uint16), [0, 0, 0]),
    ],
)
def test_without_a_window_only_deep_grey_is_stretched(stored, shown):
    assert first_row(dicom(stored)) == shown


def test_deep_grey_keeps_every_level():
    assert len(np.unique(decode(saved(dicom(np.arange(4096, dtype=np.uint16)[None]))).pixels)) == 4096


@pytest.mark.parametrize(
    ("elements", "shown"),
    [
        ({"PresentationLUTShape": "INVERSE"}, [245, 235, 195]),
        ({"PresentationLUTShape": "INVERSE", "PhotometricInterpretation": "MONOCHROME1"}, [245, 235, 195]),
        ({"PresentationLUTShape": "IDENTITY"}, [10, 20, 60]),
        ({"RescaleSlope": 1, "RescaleIntercept": 0}, [10, 20, 60]),
        ({"RescaleSlope": None, "RescaleIntercept": None}, [10, 20, 60]),
        ({"WindowCenter": None, "WindowWidth": None}, [10, 20, 60]),
        ({"WindowCenter": 0, "WindowWidth": 0}, [10, 20, 60]),
        (
            {"RescaleSlope": 0.01, "RescaleIntercept": 0, "WindowCenter": 0.35, "WindowWidth": 0.5},
            [0, 51, 255],
        ),
    ],
    ids=str,
)
def test_settings_as_writers_leave_them(elements, shown):
    assert first_row(dicom(np.array([[10, 20, 60]], np.uint8), **elements)) == shown


@pytest.mark.parametrize(("kind", "shown"), [("MONOCHROME2", [0, 51, 255]), ("MONOCHROME1", [255, 204, 0])])
@pytest.mark.parametrize(("representation", "offset"), [("SS", 0), ("US", 2**16)])
def test_padding_is_black_and_no_part_of_the_range(kind, shown, representation, offset):
    dataset = dicom(np.array([[-2000, -1990, 10, 20, 60]], np.int16), kind)
    dataset.add_new("PixelPaddingValue", representation, -2000 + offset)
    dataset.add_new("PixelPaddingRangeLimit", representation, -1900 + offset)
    assert first_row(dataset) == [0, 0, *shown]


@pytest.mark.parametrize("stored_as", [None, "u1", "<u2"])
def test_a_long_voi_table_of_8_bit_entries(stored_as):
    table, entries = item(), np.arange(4096) // 16
    table.add_new("LUTDescriptor", "US", [4096, 0, 8])
    table.add_new(
        "LUTData", *(("OW", entries.astype(stored_as).tobytes()) if stored_as else ("US", entries.tolist()))
    )
    assert first_row(dicom(np.array([[0, 2048, 4095]], np.uint16), VOILUTSequence=[table])) == [0, 128, 255]


def test_ybr_is_made_rgb():
    image = decode(saved(dicom(cv2.cvtColor(RGB, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]], "YBR_FULL")))
    assert image.rules == ("DICOM YBR made RGB",)
    np.testing.assert_allclose(image.pixels.astype(int), RGB, atol=2)


def test_a_palette_is_looked_up():
    dataset = dicom(np.array([[1, 0]], np.uint8), "PALETTE COLOR")
    for colour, levels in {"Red": [10, 200], "Green": [20, 100], "Blue": [30, 0]}.items():
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [2, 0, 16])
        dataset.add_new(
            f"{colour}PaletteColorLookupTableData", "OW", (np.array(levels, "<u2") * 257).tobytes()
        )
    assert decode(saved(dataset)).pixels.tolist() == [[[200, 100, 0], [10, 20, 30]]]


def test_a_jpeg_frame_is_read_only_when_whole():
    frame = cv2.imencode(".jpg", RGB[..., ::-1])[1].tobytes()
    image = decode(encapsulated(frame, uid.JPEGBaseline8Bit))
    np.testing.assert_allclose(image.pixels.astype(int), decode(frame).pixels, atol=2)
    with pytest.raises(DataError, match="damaged"):
        decode(encapsulated(frame[:-500] + frame[-2:], uid.JPEGBaseline8Bit))


def test_a_file_cut_short_is_refused():
    data = saved(dicom(RGB, "RGB"))
    for length in (140, 400, 2000, len(data) - 2):
        with pytest.raises(DataError, match="cut short"):
            decode(data[:length])


def test_the_pixel_limit_is_checked_from_the_header():
    with pytest.raises(DataError, match="200 megapixels"):
        decode(saved(dicom(CT, Rows=60_000, Columns=60_000)))


def test_a_missing_pydicom_names_the_extra(monkeypatch):
    data = saved(dicom(CT))
    monkeypatch.delitem(sys.modules, "visado.images.dicom", raising=False)
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(DataError, match=r"pytest-visado\[dicom\]"):
        decode(data)
