"""One depth for a dataset's 16-bit files, kept as far as the model's input."""

import cv2
import graphs
import numpy as np
import pytest
from checking import checked

from visado.images.depth import evident_depth
from visado.models.preprocess import resize, to_tensor
from visado.models.runtimes import Port
from visado.plan.model_spec import Preprocess


@pytest.mark.parametrize(
    ("brightest", "bits"),
    [
        (255, 8),
        (1023, 10),
        (2048, 12),
        (4095, 12),
        (16383, 14),
        (16384, 16),
        (0, None),
        (1000, None),
        (9000, None),
    ],
)
def test_a_depth_is_taken_only_where_it_is_evident(brightest, bits):
    assert evident_depth(brightest) == bits


@pytest.mark.parametrize("filter", ["opencv-linear", "pillow-bicubic"])
def test_every_level_reaches_the_model(filter):
    steps = Preprocess(resize="letterbox", filter=filter)
    resized = resize(np.full((10, 20, 3), (1000, 1001, 65535), np.uint16), steps, (8, 8))
    tensor = to_tensor(resized, steps, Port("image", (1, 3, 8, 8), np.dtype(np.float32)))
    np.testing.assert_allclose(tensor[0, :, 4, 4] * 65535, [1000, 1001, 65535], atol=0.1)
    np.testing.assert_allclose(tensor[0, :, 0, 0] * 255, 114)


def brightness_model(project, levels):
    """It says "light" where red is above 0.5."""
    for name, own in levels.items():
        (folder := project.path / "images" / name).mkdir(parents=True)
        for level in own:
            cv2.imwrite(str(folder / f"{level}.png"), np.full((16, 16), level, np.uint16))
    graphs.classifier(project.path / "model.onnx", matrix=np.array([[0, 9], [0, 0], [0, 0]], np.float32))
    project.plan["model"] = {
        "path": "model.onnx",
        "output": "logits",
        "classes": ["dark", "light"],
        "preprocess": {"resize": "stretch"},
    }
    project.plan["datasets"]["test"] = {"images": "images"}
    project.plan["gates"]["q"] = {"min": {"accuracy": 0.1}}


def test_dark_files_have_the_depth_of_the_rest_and_another_depth_is_not_served_from_the_cache(project):
    brightness_model(project, {"dark": [200, 1000], "light": [3000, 3500]})
    project.plan["visado"]["show_images"] = True
    assert checked(project).entry("q", "accuracy")["estimate"] == 1
    project.plan["datasets"]["test"]["bit_depth"] = 16
    project.plan["gates"]["maps"] = {"check": "explanations", "images": 1, "report_only": True}
    assert checked(project).entry("q", "accuracy")["estimate"] == 0.5


def test_a_depth_in_doubt_must_be_declared(project):
    brightness_model(project, {"dark": [100, 200], "light": [900, 1000]})
    run = project.run()
    assert run.code != 0
    assert "Set `bit_depth`" in run.output
    project.plan["datasets"]["test"]["bit_depth"] = 10
    assert checked(project).entry("q", "accuracy")["estimate"] == 1
