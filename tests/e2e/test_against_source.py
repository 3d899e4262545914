"""An export is compared with the torch model that it came from."""

import json
import runpy
from pathlib import Path

import pytest
from exports import write_patchworks

from visado import api
from visado.cli import main

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore")]

SOURCE = """
import timm
import torch


def load():
    torch.manual_seed(0)
    model = timm.create_model("resnet18", num_classes=4)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(layer.weight, 0.5, 1.5)  # timm starts each residual branch at zero.
            layer.momentum = 1.0
    model(torch.rand(16, 3, 4, 4).repeat_interleave(8, 2).repeat_interleave(8, 3))
    return model
"""
FLAGS = ["--images=patchworks", "--output=logits", "--resize=stretch", "--max-flip-rate=0.1"]


@pytest.fixture
def torch(project):
    pytest.importorskip("timm")
    Path("source.py").write_text(SOURCE)
    Path("patchworks").mkdir()
    write_patchworks(Path("patchworks"), each=10)
    return pytest.importorskip("torch")


def load():
    return runpy.run_path("source.py")["load"]().eval()


def export(torch, model, path):
    torch.onnx.export(model, (torch.zeros(1, 3, 32, 32),), path, dynamo=False)
    return path


def test_a_resnet_passes_against_its_own_export(torch):
    assert main(["compare", "source.py:load", export(torch, load(), "model.onnx"), *FLAGS]) == 0
    assert api.verify("reports/evidence.zip", "model.onnx").verdict == "PASS"


@pytest.mark.parametrize(
    ("source", "layer"), [("source.py:load", "layer3.0.conv2"), ("model.pt2", "layer2.1.conv1")]
)
def test_the_layer_whose_weights_were_altered_is_named(torch, source, layer):
    model = load()
    torch.export.save(torch.export.export(model, (torch.zeros(1, 3, 32, 32),)), "model.pt2")
    weights = model.get_submodule(layer).weight.data
    weights += torch.randn_like(weights) * weights.std()
    assert main(["compare", source, export(torch, model, "model.onnx"), *FLAGS]) == 1
    (cause,) = json.loads(Path("reports/verdict.json").read_text())["causes"]
    assert f"{layer.replace('.conv', '/conv')}/Conv " in cause["cause"]
