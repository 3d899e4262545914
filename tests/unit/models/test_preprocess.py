import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from visado.errors import DataError, ModelError
from visado.images.placement import frame
from visado.models.preprocess import resize, to_tensor
from visado.models.runtimes import Port
from visado.plan.model_spec import Preprocess

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
sides = st.integers(1, 300)


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


@pytest.mark.parametrize("shape", [(97, 131), (10, 7), (24, 32)])
def test_each_filter_gives_its_library_s_pixels(shape):
    pixels = noise(*shape)
    expected = {
        "opencv-linear": cv2.resize(pixels, (32, 24)),
        "opencv-area": cv2.resize(pixels, (32, 24), interpolation=cv2.INTER_AREA),
        "opencv-cubic": cv2.resize(pixels, (32, 24), interpolation=cv2.INTER_CUBIC),
        "pillow-bilinear": Image.fromarray(pixels).resize((32, 24), Image.BILINEAR),
        "pillow-bicubic": Image.fromarray(pixels).resize((32, 24)),
    }
    for name, image in expected.items():
        assert np.array_equal(resize(pixels, Preprocess(resize="stretch", filter=name), (24, 32)), image)


def test_a_letterbox_puts_the_odd_row_after_the_image():
    boxed = resize(np.zeros((10, 16, 3), np.uint8), Preprocess(resize="letterbox"), (8, 8))
    assert boxed[:, 0, 0].tolist() == [114, 0, 0, 0, 0, 0, 114, 114]


def test_a_crop_fraction_keeps_the_middle():
    pixels = noise(256, 300)
    cropped = resize(pixels, Preprocess(resize="center-crop", crop_fraction=0.875), (224, 224))
    assert np.array_equal(cropped, pixels[16:240, 38:262])


@given(st.sampled_from(["stretch", "letterbox", "center-crop"]), sides, sides, sides, sides)
def test_any_image_fits_any_input(mode, height, width, rows, columns):
    fitted = resize(noise(height, width), Preprocess(resize=mode, crop_fraction=0.9), (rows, columns))
    assert (fitted.shape, fitted.dtype) == ((rows, columns, 3), np.uint8)


def test_a_sliver_is_refused_before_it_fills_memory():
    with pytest.raises(DataError, match="too thin"):
        resize(noise(1, 30_000), Preprocess(resize="center-crop"), (224, 224))


@pytest.mark.parametrize("mode", ["stretch", "letterbox", "center-crop"])
@pytest.mark.parametrize("size", [(400, 250), (250, 400)])
def test_a_box_found_in_the_input_maps_back_onto_the_object(mode, size):
    pixels = np.zeros((*size[::-1], 3), np.uint8)
    pixels[110:170, 100:180] = 255
    preprocess = Preprocess(resize=mode, crop_fraction=0.875)
    left, top, width, height = cv2.boundingRect(
        np.uint8(resize(pixels, preprocess, (200, 240))[..., 0] > 127)
    )
    found = np.array([[left, top, left + width, top + height]], float)
    assert frame(preprocess, (200, 240), size).to_original(found)[0] == pytest.approx(
        [100, 110, 180, 170], abs=1.5
    )


def test_boxes_stay_inside_the_image_and_have_no_negative_side():
    framing = frame(Preprocess(resize="stretch"), (10, 10), (20, 10))
    boxes = framing.to_original(np.array([[-1.0, -1, 11, 11], [5, 5, 4, 6]]))
    assert boxes.tolist() == [[0, 0, 20, 10], [10, 5, 10, 6]]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("channels", ["rgb", "bgr"])
@pytest.mark.parametrize("shape", [(1, 3, 30, 40), (1, 30, 40, 3)])
def test_the_tensor_equals_the_plain_expression(dtype, channels, shape):
    pixels = noise(30, 40)
    ordered = pixels[..., ::-1] if channels == "bgr" else pixels
    plain = ((ordered.astype(np.float32) / 255 - np.float32(MEAN)) / np.float32(STD))[None].astype(dtype)
    preprocess = Preprocess(resize="stretch", channels=channels, mean=MEAN, std=STD)
    tensor = to_tensor(pixels, preprocess, Port("x", shape, np.dtype(dtype)))
    np.testing.assert_array_equal(
        tensor, plain if shape[3] == 3 else plain.transpose(0, 3, 1, 2), strict=True
    )
    assert tensor.flags.c_contiguous


def test_integer_inputs_take_pixels_or_their_own_quantisation():
    pixels, plain = noise(30, 40), Preprocess(resize="stretch")
    raw = Port("x", (1, 30, 40, 3), np.dtype("uint8"))
    np.testing.assert_array_equal(to_tensor(pixels, plain, raw)[0], pixels, strict=True)
    quantised = Port("x", raw.shape, np.dtype("int8"), 1 / 255, -128)
    assert np.array_equal(to_tensor(pixels, plain, quantised)[0], pixels.astype(int) - 128)
    with pytest.raises(ModelError, match="`mean` and `std` cannot be applied"):
        to_tensor(pixels, Preprocess(resize="stretch", mean=MEAN), raw)
    with pytest.raises(ModelError, match="int8 with no scale"):
        to_tensor(pixels, plain, Port("x", raw.shape, np.dtype("int8")))
