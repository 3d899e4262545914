"""Grad-CAM on synthetic graphs, and against PyTorch's autograd."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from visado.checks.explanations.gradcam import GradCam
from visado.errors import ModelError

RNG = np.random.default_rng(0)
IMAGE = RNG.normal(size=(1, 3, 8, 12)).astype(np.float32)
WEIGHTS = {
    "conv": RNG.normal(size=(5, 3, 1, 1)),
    "gate": RNG.normal(size=(5, 5, 1, 1)),
    "dense": np.array([[1, -0.5], [-0.7, 1], [0.3, 0.8], [-1, 0.2], [0.6, -0.9]]),
    "single": RNG.normal(size=(5, 1)),
    "scale": np.array(0.1),
}
FEATURES = np.maximum(np.einsum("oc,chw->ohw", WEIGHTS["conv"][..., 0, 0], IMAGE[0]), 0)
POOLED = "pooled = GlobalAveragePool(features)\n flat = Flatten(pooled)\n"


def saved(folder, head):
    model = parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 17]>
        net (float[n, 3, h, w] image) => (float[n, c] out) {{
            mixed = Conv(image, conv)
            features = Relu(mixed)
            {head}
        }}""")
    model.graph.initializer.extend(
        numpy_helper.from_array(value.astype(np.float32), name) for name, value in WEIGHTS.items()
    )
    onnx.save(model, folder / "net.onnx")
    return folder / "net.onnx"


def class_activation_map(column):
    """With a linear head, Grad-CAM is the features weighted by the class's own weights."""
    heat = np.maximum(np.tensordot(column, FEATURES, 1), 0)
    return heat / heat.max()


@pytest.mark.parametrize(
    "head",
    [
        POOLED + "out = MatMul(flat, dense)",
        POOLED + "logits = MatMul(flat, dense)\n p = Softmax(logits)\n out = Identity(p)",
        """last = Transpose<perm = [0, 2, 3, 1]>(features)
           flat = ReduceMean<axes = [1, 2], keepdims = 0>(last)
           out = MatMul(flat, dense)""",
        """batch = Shape<end = 1>(mixed)
           rest = Constant<value_ints = [-1]>()
           shape = Concat<axis = 0>(batch, rest)
           pooled = GlobalAveragePool(features)
           flat = Reshape(pooled, shape)
           out = MatMul(flat, dense)""",
        """pooled = GlobalAveragePool(features)
           yes = Constant<value = bool {1}>()
           flat = If(yes) <then_branch = a () => (float[n, 5] x) { x = Flatten(pooled) },
                           else_branch = b () => (float[n, 5] y) { y = Flatten(pooled) }>
           out = MatMul(flat, dense)""",
    ],
    ids=["logits", "softmax", "channels-last", "reads-a-shape", "branch"],
)
def test_a_linear_head_gives_the_class_activation_map(tmp_path, head):
    cam = GradCam(saved(tmp_path, head), IMAGE)
    for target in (0, 1):
        expected = class_activation_map(WEIGHTS["dense"][:, target])
        np.testing.assert_allclose(cam(IMAGE, target), expected, atol=2e-3)


def test_one_logit_speaks_against_the_first_class(tmp_path):
    cam = GradCam(saved(tmp_path, POOLED + "logit = MatMul(flat, single)\n out = Sigmoid(logit)"), IMAGE)
    np.testing.assert_allclose(cam(IMAGE, 0), class_activation_map(-WEIGHTS["single"][:, 0]), atol=2e-3)


EXCITED = """squeezed = GlobalAveragePool(features)
    excited = Conv(squeezed, gate)
    gated = Mul(features, excited)
    pooled = GlobalAveragePool(gated)
    wide = Conv(pooled, gate)
    flat = Flatten(wide)
    out = MatMul(flat, dense)"""


def test_the_cut_is_after_squeeze_and_excite_and_before_1x1_maps(tmp_path):
    assert GradCam(saved(tmp_path, EXCITED), IMAGE).layer == "gated"
    assert GradCam(saved(tmp_path, EXCITED), IMAGE, layer="features").layer == "features"


@pytest.mark.parametrize(("layer", "hint"), [("gatde", "did you mean 'gated'"), ("wide", "spatial tensor")])
def test_a_wrong_layer_is_named(tmp_path, layer, hint):
    with pytest.raises(ModelError, match=hint):
        GradCam(saved(tmp_path, EXCITED), IMAGE, layer=layer)


@pytest.mark.parametrize(
    ("middle", "reason"),
    [
        ("q = QuantizeLinear(flat, scale)\n x = DequantizeLinear(q, scale)", "quantised"),
        ("half = Cast<to = 10>(flat)\n x = Cast<to = 1>(half)", "fewer than 32 bits"),
        ("x = Softmax(flat)", "attention"),
    ],
)
def test_a_head_without_a_gradient_points_to_lime(tmp_path, middle, reason):
    with pytest.raises(ModelError, match=f"{reason}.*LIME") as refused:
        GradCam(saved(tmp_path, f"{POOLED}{middle}\n out = MatMul(x, dense)"), IMAGE)
    assert "net.onnx" not in refused.value.public


@pytest.mark.real
def test_the_real_int8_export_points_to_lime(real_data):
    with pytest.raises(ModelError, match=r"quantised.*LIME"):
        GradCam(real_data / "maize/classifier-int8.onnx", np.zeros((1, 3, 224, 224), np.float32))


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    ("name", "last", "dynamo"),
    [
        ("mobilenet_v3_small", "features", False),
        ("mobilenet_v3_small", "features", True),
        ("efficientnet_b0", "features", False),
        ("resnet18", "layer4", False),
    ],
)
def test_grad_cam_matches_autograd(tmp_path, name, last, dynamo):
    import torch
    import torchvision

    torch.manual_seed(0)
    torch.set_num_threads(1)
    net = torchvision.models.get_model(name, num_classes=5)
    images = torch.randn(4, 3, 160, 160)
    torch.optim.swa_utils.update_bn([images], net)  # Random weights, but features of a sane scale.
    torch.onnx.export(net.eval(), (images[:1],), tmp_path / "net.onnx", dynamo=dynamo, verbose=False)
    cam = GradCam(tmp_path / "net.onnx", images[:1].numpy())

    seen, correlations = [], []
    net.get_submodule(last).register_forward_hook(lambda _, __, features: seen.append(features))
    for image in images[:3, None]:
        logits = net(image)[0]
        (gradient,) = torch.autograd.grad(logits.max(), seen[-1])
        expected = (gradient.mean((2, 3), keepdim=True) * seen[-1]).sum(1).relu().detach().numpy()
        found = cam(image.numpy(), int(logits.argmax()))
        correlations.append(np.corrcoef(expected.ravel(), found.ravel())[0, 1])
    print(f"{name}: lowest correlation {np.min(correlations):.6f}")
    assert np.min(correlations) >= 0.99
