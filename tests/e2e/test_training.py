import ast
import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

pytestmark = pytest.mark.torch

MAIZE_SCRIPT = Path(__file__).parents[2] / "examples" / "maize" / "train.py"


def test_the_maize_script_exports_both_models_from_any_class_folders(tmp_path, monkeypatch):
    pytest.importorskip("timm")
    rng = np.random.default_rng(0)
    for name, brightest in (("dark", 80), ("light", 255)):
        folder = tmp_path / "images" / name
        folder.mkdir(parents=True)
        for number in range(5):
            Image.fromarray(rng.integers(brightest, size=(40, 50, 3), dtype=np.uint8)).save(
                folder / f"{number}.png"
            )
    out = tmp_path / "out"
    options = ["--network", "test_resnet", "--from-scratch", "--epochs", "1", "--cosine", "--out", str(out)]
    monkeypatch.setattr(sys, "argv", ["train.py", str(tmp_path / "images"), *options])
    runpy.run_path(str(MAIZE_SCRIPT), run_name="__main__")

    assert sorted(path.name for path in out.iterdir()) == ["fp32.onnx", "int8.onnx"]
    for path in out.iterdir():
        session = onnxruntime.InferenceSession(path)
        assert ast.literal_eval(session.get_modelmeta().custom_metadata_map["names"]) == {
            0: "dark",
            1: "light",
        }
        (logits,) = session.run(None, {"image": np.ones((1, 3, 224, 224), np.float32)})
        assert logits.shape == (1, 2)
        assert logits.any()  # The head starts at zero.
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(out / "int8.onnx").graph.node}


def test_the_exported_detector_answers_as_the_trained_one(tmp_path):
    torch = pytest.importorskip("torch")
    from visado.example import train_detector

    model = train_detector.train(steps=20)
    path = tmp_path / "detector.onnx"
    train_detector.export(model, path)

    pixels, _, _ = train_detector.sample(np.random.default_rng(0))
    image = pixels.transpose(2, 0, 1)[None] / np.float32(255)
    (exported,) = onnxruntime.InferenceSession(path).run(None, {"images": image})
    trained = model(torch.from_numpy(image)).detach().numpy()
    assert exported.shape == (1, 300, 6)
    np.testing.assert_allclose(exported[0, 0], trained[0, 0], atol=1e-2)
    assert b".py" not in path.read_bytes()
