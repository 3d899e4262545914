import numpy as np
import pytest
from graphs import classifier, flat, node, save, spec
from scipy.special import softmax

from visado.errors import ModelError
from visado.images.placement import frame
from visado.models.contract import REPEATS, check_contract
from visado.models.pipeline import Model
from visado.models.user_code import forget_code
from visado.plan.model_spec import Preprocess

WHOLE_INPUT = [[[0, 0, 8, 8, 0.9, 1]]]


@pytest.fixture
def own(tmp_path):
    def write(text, file="own.py"):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(f"import numpy as np\n{text}\n")
        return tmp_path / f"{file}:f"

    yield write
    forget_code()


def detector(folder, rows=WHOLE_INPUT, **keys):
    path = save(folder / "m.onnx", [node("Identity", ["rows"], ["y"])], {"rows": np.float32(rows)})
    return Model(spec(path, "yolo-end2end", **keys))


@pytest.mark.parametrize("shape", [(1, 1, 8, 8), (1, 8, 8, 1), (1, 8, 8), ("n", 1, "h", "w")])
def test_a_model_of_one_channel_gets_the_luminance(tmp_path, shape):
    path = save(tmp_path / "m.onnx", [node("Identity", ["x"], ["y"])], shape=shape)
    model = Model(spec(path, preprocess={"mean": 0.5, "std": [0.25], "size": (8, 8)}))
    (seen,) = model.run(model.tensor(model.resize(flat(200, 90, 0))))
    luminance = round(0.299 * 200 + 0.587 * 90)
    assert seen.ravel() == pytest.approx([(luminance / 255 - 0.5) / 0.25] * 64, abs=1e-6)
    for keys, fix in (({"channels": "bgr"}, '"grey"'), ({"mean": (0, 0.1, 0.2)}, "one number")):
        with pytest.raises(ModelError, match=fix):
            Model(spec(path, preprocess={"size": (8, 8)} | keys)).predict(flat(1, 2, 3))


def test_a_model_of_three_channels_gets_grey_in_each(tmp_path):
    model = Model(spec(classifier(tmp_path / "m.onnx"), preprocess={"channels": "grey"}))
    assert model.predict(flat(200, 100, 0)) == pytest.approx([1 / 3] * 3)


@pytest.mark.parametrize(
    ("returned", "box"),
    [
        ("x[2:10, 5:17]", [5, 2, 17, 10]),
        ("x[2:10, 5:17, 1]", [5, 2, 17, 10]),
        ("255 - x", [0, 0, 20, 12]),
        ("np.zeros((3, 3), np.uint8), (4, 1, 30, 7)", [4, 1, 20, 7]),
    ],
)
def test_boxes_map_back_through_a_crop(tmp_path, own, returned, box):
    model = detector(tmp_path, preprocess={"function": own(f"def f(x): return {returned}")})
    assert model.predict(flat(9, 9, 9))[0, :4] == pytest.approx(box)


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        ("x[2:10].copy()", "the part of the original"),
        ("x[:, ::-1]", "the part of the original"),
        ("x / 255", "uint8"),
        ("None", "NoneType"),
        ("x, (5, 5, 1, 1)", "x1 < x2"),
    ],
)
def test_an_image_that_cannot_be_used_or_placed_is_refused(tmp_path, own, returned, cause):
    with pytest.raises(ModelError, match=cause):
        detector(tmp_path, preprocess={"function": own(f"def f(x): return {returned}")}).predict(
            flat(9, 9, 9)
        )


@pytest.mark.parametrize("resize", ["stretch", "letterbox", "center-crop"])
def test_a_mask_maps_back_onto_the_object_and_nothing_outside_the_crop(tmp_path, own, resize):
    pixels = np.zeros((40, 60, 3), np.uint8)
    pixels[12:20, 24:32] = 255
    steps = {"function": own("def f(x): return x[8:24, 12:44]"), "resize": resize}
    resized, framing = detector(tmp_path, preprocess=steps).fit(pixels)
    mask = framing.mask_to_original(np.uint8(resized[..., 0] > 127), unseen=7)
    assert np.array_equal(mask == 1, pixels[..., 0] > 0)
    assert (mask != 7).sum() == 16 * (16 if resize == "center-crop" else 32)


def test_a_mask_may_be_coarser_than_the_input():
    framing = frame(Preprocess(resize="stretch"), (8, 8), (4, 2))
    assert framing.mask_to_original(np.array([[1, 2], [3, 4]]), 0).tolist() == [[1, 1, 2, 2], [3, 3, 4, 4]]


def test_a_function_cannot_spoil_the_pixels_of_another_model(tmp_path, own):
    pixels = flat(9, 9, 9)
    detector(tmp_path, preprocess={"function": own("def f(x): x[:] = 0; return x")}).predict(pixels)
    assert pixels.min() == 9


def test_tiles_come_back_in_the_image_s_pixels(tmp_path, own):
    tiles = (
        "def f(x, run): return np.vstack([run(x[:, at : at + 10]) + [at, 0, at, 0, 0, 0] for at in (0, 10)])"
    )
    rows = detector(tmp_path, predict=own(tiles)).predict(flat(9, 9, 9))
    assert rows[:, :4].tolist() == [[0, 0, 10, 12], [10, 0, 20, 12]]


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("decode", "def f(outputs): return outputs[0][:, outputs[0][0, :, 4] > 0.5]"),
        ("predict", "def f(x, run):\n try: return run(x)\n except Exception: return []"),
    ],
)
def test_the_users_code_cannot_turn_nan_into_a_healthy_image(tmp_path, own, key, text):
    with pytest.raises(ModelError, match="NaN"):
        detector(tmp_path, [[[0, 0, 8, 8, np.nan, 1]]], **{key: own(text)}).predict(flat(9, 9, 9))


@pytest.mark.parametrize("returned", ["None", "[[0, 0, 1, 1, 7, 0]]", "[[0, 0, 1, 1, 1, 9]]", "[np.nan] * 6"])
def test_what_predict_returns_is_checked(tmp_path, own, returned):
    with pytest.raises(ModelError):
        detector(tmp_path, predict=own(f"def f(x, run): return {returned}")).predict(flat(9, 9, 9))


def test_a_sum_of_probabilities_is_no_probability(tmp_path, own):
    plan = spec(classifier(tmp_path / "m.onnx"), predict=own("def f(x, run): return run(x) + run(x)"))
    with pytest.raises(ModelError, match="sum to 1"):
        Model(plan).predict(flat(9, 9, 9))


def test_a_random_function_breaks_the_contract(tmp_path, own):
    noisy = own("rng = np.random.default_rng(0)\ndef f(x): return rng.integers(0, 255, x.shape, np.uint8)")
    plan = spec(classifier(tmp_path / "m.onnx"), preprocess={"function": noisy})
    assert "two answers" in check_contract(plan, [flat(1, 2, 3), flat(90, 2, 3)])[REPEATS]


def test_two_modules_of_one_name_are_never_mixed_up(tmp_path, own):
    for folder in ("old", "new"):
        own("def same(x): return x", f"{folder}/steps.py")
    old, new = (own("from steps import same as f", f"{folder}/own.py") for folder in ("old", "new"))
    detector(tmp_path, preprocess={"function": old}).predict(flat(9, 9, 9))
    with pytest.raises(ModelError, match="Rename one"):
        detector(tmp_path, preprocess={"function": new}).predict(flat(9, 9, 9))


@pytest.mark.torch
def test_a_torch_module_and_its_pt2_file_give_torch_s_answer(tmp_path, own):
    torch = pytest.importorskip("torch")
    layers = torch.nn.Conv2d(3, 3, 8), torch.nn.Dropout(), torch.nn.Flatten()
    torch.save(network := torch.nn.Sequential(*layers), tmp_path / "weights.pt")
    tensor = torch.tensor([1, 0.2, 0]).reshape(1, 3, 1, 1).repeat(1, 1, 8, 8)
    torch.export.save(torch.export.export(network.eval(), (tensor,)), tmp_path / "m.pt2")
    source = own(
        f"import torch\ndef f(): return torch.load({str(tmp_path / 'weights.pt')!r}, weights_only=False)"
    )
    for plan in (spec(source, preprocess={"size": (8, 8)}), spec(tmp_path / "m.pt2")):
        expected = softmax(network(tensor).detach().numpy()[0])
        assert Model(plan).predict(flat(255, 51, 0)) == pytest.approx(expected, abs=1e-6)
        assert set(check_contract(plan, []).values()) == {None}
