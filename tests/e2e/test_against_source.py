"""An export is compared with the torch model that it came from."""

import json
import runpy
from pathlib import Path

import pytest
from exports import write_patchworks

from visado import api
from visado.cli import main
from visado.models.python_models import weights_hash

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


FROM_DISK = """
import torch


def load():
    head = torch.nn.Linear(3, 3)
    head.load_state_dict(torch.load("weights.pt"))
    return torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), head)
"""


def test_the_hash_and_the_lock_cover_the_weights_that_one_source_loads(project, capsys):
    torch = pytest.importorskip("torch")
    project.add_classifier(each=12)
    Path("source.py").write_text(FROM_DISK)
    project.plan["model"]["path"] = "source.py:load"
    project.plan["model"]["preprocess"]["size"] = [16, 16]
    project.plan["gates"]["g"] = {"min": {"accuracy": 0.8}}

    def judged(scale):
        torch.save({"weight": scale * torch.eye(3), "bias": torch.zeros(3)}, "weights.pt")
        verdict = project.run().verdict
        assert (verdict["verdict"], verdict["rests_on"]) == ("PASS", [])
        return verdict["provenance"]["models"][0]["sha256"], verdict["lock"] and verdict["lock"]["same_model"]

    first, _ = judged(12)
    assert main(["lock"]) == 0
    assert judged(12) == (first, True)
    second, is_same = judged(13)
    assert second != first and is_same is False
    assert main(["verify", str(project.reports / "evidence.zip"), "--model", "source.py:load"]) == 1
    assert "cannot be confirmed: verify runs no code" in capsys.readouterr().out


def test_quantised_and_bfloat16_weights_are_hashed(project):
    pytest.importorskip("torch")
    makes = ["net.bfloat16()", "torch.ao.quantization.quantize_dynamic(net)"]
    Path("kinds.py").write_text(
        "import torch\n"
        + "".join(
            f"def load{kind}{seed}():\n    torch.manual_seed({seed})\n"
            f"    net = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3))\n"
            f"    return {make}\n"
            for kind, make in enumerate(makes)
            for seed in (0, 1)
        )
    )
    paths = [Path(f"kinds.py:load{name}").absolute() for name in ("00", "01", "10", "11")]
    assert len({weights_hash(path) for path in paths * 2}) == 4
