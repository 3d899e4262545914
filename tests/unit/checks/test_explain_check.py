"""The explanations check, on synthetic images: a red or a green spot among spots of other colours."""

import base64
import io
import shutil
import tomllib
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from graphs import node, save

from visado.checks.consistency import validate
from visado.checks.explanations.explainer import Explainer
from visado.checks.explanations.explaining import Explained
from visado.checks.planning import parse_plan
from visado.checks.shipped import SHIPPED
from visado.errors import DataError, PlanError
from visado.evidence.store import Store
from visado.example import fundus
from visado.experiments.entries import Entry
from visado.experiments.replay import figure_of
from visado.inference.passes import Source
from visado.models.metadata import complete
from visado.session.opening import open_runner

SPOTS = {"red": (230, 40, 40), "green": (40, 230, 40)}
OTHERS = [(40, 40, 230), (230, 230, 40), (230, 40, 230), (40, 230, 230), (230, 230, 230), (40, 40, 40)]
WIDTH, HEIGHT, SIDE = 128, 96, 16
# One filter per corner of the colour cube. It fires on that colour alone, and not on the grey ground.
FILTERS = np.sign(np.array([*SPOTS.values(), *OTHERS]) - 128.0)
READS_SPOTS = 1000 * np.eye(8, 2)


def draw(folder, watermark=False):
    """With `watermark`, a corner mark gives the class away: blue for red, and yellow for green."""
    rng = np.random.default_rng(0)
    for index in range(16):
        label = index % 2
        name = list(SPOTS)[label]
        pixels = rng.integers(118, 138, (HEIGHT, WIDTH, 3), np.uint8)
        places = rng.permutation([(x, y) for x in (24, 48, 72, 96) for y in (16, 40, 64)])
        for (x, y), colour in zip(places, [SPOTS[name], *OTHERS[2 * watermark :]], strict=False):
            pixels[y : y + SIDE, x : x + SIDE] = colour
        if watermark:
            pixels[:SIDE, :SIDE] = OTHERS[label]
        for kind in ("images", "boxes"):
            (folder / kind / name).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / "images" / name / f"secret{index}.png"), pixels[..., ::-1])
        box = [*((places[0] + SIDE / 2) / (WIDTH, HEIGHT)), SIDE / WIDTH, SIDE / HEIGHT]
        (folder / "boxes" / name / f"secret{index}.txt").write_text(" ".join(map(str, [label, *box])))


def write_model(folder, dense):
    nodes = [
        node("Conv", ["x", "filters", "bias"], ["colours"]),
        node("Relu", ["colours"], ["found"]),
        node("AveragePool", ["found"], ["features"], kernel_shape=[4, 4], strides=[4, 4]),
        node("ReduceMean", ["features"], ["pooled"], axes=[2, 3], keepdims=0),
        node("MatMul", ["pooled", "dense"], ["y"]),
    ]
    weights = {"filters": FILTERS[..., None, None], "bias": -FILTERS.sum(axis=1) / 2 - 0.8, "dense": dense}
    save(folder / "model.onnx", nodes, {k: np.float32(v) for k, v in weights.items()}, shape=(1, 3, 64, 64))


def plan_text(gate, resize="letterbox", settings="", dataset='boxes = "boxes"'):
    return f"""
        [visado]
        {settings}
        [model]
        path = "model.onnx"
        output = "logits"
        classes = ["red", "green"]
        preprocess.resize = "{resize}"
        [datasets.spots]
        images = "images"
        positive = ["red"]
        negative = ["green"]
        {dataset}
        [gates.look]
        check = "explanations"
        {"" if "samples" in gate else "samples = 200"}
        {gate}
    """


def runner_of(folder, text):
    plan = validate(parse_plan(tomllib.loads(text), SHIPPED, folder, complete))
    return open_runner(plan, folder / "cache", None)


def figures(runner):
    runner.plan.gates["look"].gather(runner)
    return replayed(runner.store)


def replayed(store):
    return {name: figure_of(store, Entry("look", name)) for name in store.plan.gates["look"].shown(store)}


def measured(folder, gate, **options):
    return figures(runner_of(folder, plan_text(gate, **options)))


@pytest.fixture
def spots(tmp_path):
    draw(tmp_path)
    write_model(tmp_path, READS_SPOTS)
    return tmp_path


@pytest.mark.parametrize("method", ["lime", "shap", "grad-cam"])
def test_shuffled_weights_fail_pointing_where_the_intact_model_passes(spots, method):
    gate = f'method = "{method}"\nimages = 10\nmin.pointing = 0.6'
    intact = measured(spots, gate)
    assert intact["pointing"].low > 0.6 and intact["faithfulness"].estimate > 0.3
    write_model(spots, np.random.default_rng(1).permutation(READS_SPOTS.ravel()).reshape(8, 2))
    assert measured(spots, gate)["pointing"].high < 0.6


@pytest.mark.parametrize("method", ["lime", "shap", "grad-cam"])
def test_an_accurate_model_that_reads_a_watermark_is_exposed(tmp_path, method):
    draw(tmp_path, watermark=True)
    write_model(tmp_path, np.roll(READS_SPOTS, 2, axis=0))
    runner = runner_of(tmp_path, plan_text(f'method = "{method}"\nimages = 8\nmin.pointing = 0.6'))
    runner.load(Source("spots"))
    answers = np.take(list(SPOTS), runner.store.outputs(Source("spots")).values.argmax(axis=1))
    assert (answers == runner.cases("spots").labels).all()
    found = figures(runner)
    assert found["pointing"].estimate == 0 and found["faithfulness"].estimate > 0.3


@pytest.mark.parametrize("resize", ["stretch", "letterbox", "center-crop"])
def test_boxes_follow_the_resize(spots, resize):
    assert measured(spots, 'method = "grad-cam"\nmin.pointing = 0.6', resize=resize)["pointing"].estimate == 1


def test_stability_and_agreement_are_measured_only_when_asked_for(spots):
    assert set(measured(spots, "images = 2\nmin.faithfulness = 0")) == {"faithfulness", "pointing"}
    found = measured(spots, "images = 4\nmin = { stability = 0.8, agreement = 0.5 }")
    assert found["stability"].low < 0 and 0.95 < found["stability"].estimate < 1  # Four prove little.
    assert found["agreement"].estimate > 0.7 and "LIME with Grad-CAM" in found["agreement"].detail


@pytest.mark.parametrize("method", ["lime", "shap", "grad-cam"])
def test_a_constant_model_has_no_figure(spots, method):
    write_model(spots, np.zeros((8, 2)))
    found = measured(spots, f'method = "{method}"\nimages = 3\nmin = {{ agreement = -1, pointing = 0 }}')
    assert [(f.estimate, f.low) for f in found.values()] == [(None, None)] * 3


def test_flat_maps_count_against_the_rest(spots):
    write_model(spots, READS_SPOTS * [1, 0])  # Blind to green.
    found = measured(spots, "images = 4\nmin.stability = 0.5")
    assert found["stability"].estimate < 0 and found["pointing"].estimate == 0.5
    assert "2 of 4 images have a constant" in found["stability"].detail


def test_copies_of_one_image_prove_nothing(spots):
    shutil.rmtree(spots / "images/green")
    for path in (spots / "images/red").iterdir():
        path.write_bytes((spots / "images/red/secret0.png").read_bytes())
    assert measured(spots, "images = 4\nmin.faithfulness = 0", dataset="")["faithfulness"].low < -0.9


def test_a_rare_label_is_sampled_as_often_as_a_common_one(spots):
    for path in sorted((spots / "images/green").iterdir())[2:]:
        path.unlink()
    runner = runner_of(spots, plan_text('method = "grad-cam"\nimages = 4\nmin.faithfulness = 0', dataset=""))
    figures(runner)
    labels = runner.cases("spots").labels[runner.store.observed(Explained, "look").cases]
    assert sorted(labels) == ["green", "green", "red", "red"]


def test_pointing_without_a_box_is_an_error(spots):
    for path in (spots / "boxes").rglob("*.txt"):
        path.write_text("")
    with pytest.raises(DataError, match="box"):
        measured(spots, "min.pointing = 0.5")


def test_the_cache_and_the_archive_answer_without_the_model(spots, monkeypatch):
    text = plan_text("images = 3\nmin.stability = 0.5")
    live = runner_of(spots, text)
    first = figures(live)
    monkeypatch.setattr(Explainer, "examine", None)
    assert figures(runner_of(spots, text)) == first
    store = live.store
    assert (
        replayed(Store(store.plan, store.known_cases, store.known_digests, {}, store.observations)) == first
    )


def test_a_moved_box_is_not_answered_from_the_cache(spots):
    gate = 'method = "grad-cam"\nmin.pointing = 0.5'
    assert measured(spots, gate)["pointing"].estimate == 1
    (spots / "boxes/red/secret0.txt").write_text("0 0.05 0.05 0.1 0.1")
    assert measured(spots, gate)["pointing"].estimate == 15 / 16


def test_overlays_need_show_images_and_name_no_file(spots):
    (spots / "images/red/secret0.png").rename(spots / "images/green/secret0.png")
    gate = 'method = "grad-cam"\nimages = 6\nmin.faithfulness = 0'
    hidden = runner_of(spots, plan_text(gate, dataset=""))
    shown = runner_of(spots, plan_text(gate, settings="show_images = true", dataset=""))
    assert figures(hidden) == figures(shown) and hidden.store.observations == shown.store.observations
    assert not hidden.store.pictures
    captions = [picture.caption for picture in shown.store.pictures["look"]]
    (error,) = (caption for caption in captions if caption.startswith("Confident error"))
    assert "labelled green. Grad-CAM for red" in error
    assert 4 <= len(captions) <= 5 and "secret" not in "".join(captions)
    jpeg = np.frombuffer(base64.b64decode(shown.store.pictures["look"][0].jpeg), np.uint8)
    assert cv2.imdecode(jpeg, cv2.IMREAD_COLOR).shape == (256, 512, 3)


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ('method = "grad-cam"\nmin.stability = 0.9', "proves nothing"),
        ("min.pointing = 0.5", "needs `boxes`"),
        ("max.faithfulness = 0.5", "use `min`"),
        ('against = "lime"\nmin.agreement = 0.5', "another method"),
        ('layer = "features"\nmin.faithfulness = 0', "is for Grad-CAM"),
        ("samples = 199\nmin.faithfulness = 0", "need 200 `samples`"),
    ],
)
def test_a_gate_that_could_prove_nothing_is_refused(spots, gate, message):
    with pytest.raises(PlanError, match=message):
        runner_of(spots, plan_text(gate, dataset=""))


@pytest.mark.parametrize("change", [('"logits"', '"yolo-v8"'), ("model.onnx", "model.tflite")])
def test_grad_cam_sends_detectors_and_tflite_to_lime(change):
    text = plan_text('method = "grad-cam"\nmin.faithfulness = 0').replace(*change)
    with pytest.raises(PlanError, match="LIME"):
        validate(parse_plan(tomllib.loads(text), SHIPPED))


def test_a_detector_is_explained_below_min_score_and_without_its_landmarks(spots):
    """One anchor per class: red spots score about 0.02, and the ignored blue spot about 0.9."""
    nodes = [
        node("Conv", ["x", "filters", "bias"], ["colours"]),
        node("Relu", ["colours"], ["found"]),
        node("ReduceMax", ["found"], ["highest"], axes=[2, 3], keepdims=0),
        node("Mul", ["highest", "anchors"], ["scores"]),
        node("Concat", ["boxes", "scores"], ["y"], axis=1),
    ]
    weights = {
        "filters": FILTERS[:3, :, None, None],
        "bias": -FILTERS[:3].sum(axis=1) / 2 - 0.8,
        "anchors": np.diag([0.07, 0, 3])[None],
        "boxes": np.full((1, 4, 3), 9),
    }
    save(spots / "model.onnx", nodes, {k: np.float32(v) for k, v in weights.items()}, shape=(1, 3, 64, 64))
    text = plan_text("images = 4\nmin.pointing = 0.3", settings="show_images = true")
    text = text.replace('"logits"', '"yolo-v8"\nignore = ["blue"]').replace(
        '"red", "green"', '"red", "green", "blue"'
    )
    runner = runner_of(spots, text)
    assert figures(runner)["pointing"].estimate == 1
    assert all(0 < each.score < 0.05 for each in runner.store.observed(Explained, "look").measures)


def test_a_trained_detector_fails_pointing_once_its_weights_are_shuffled(tmp_path):
    rng = np.random.default_rng(0)
    for kind in ("images", "boxes"):
        (tmp_path / kind).mkdir()
    for index in range(14):
        eye = fundus.draw_eye(rng, 2, next(iter(fundus.SITE_COLOURS)), 1)
        cv2.imwrite(str(tmp_path / f"images/{index}.png"), eye.pixels[..., ::-1])
        boxes = np.divide(eye.boxes, [1, *(fundus.WIDTH, fundus.HEIGHT) * 2])
        np.savetxt(tmp_path / f"boxes/{index}.txt", boxes, fmt="%g")
    text = """
        visado = {}
        model.path = "model.onnx"
        model.output = "yolo-end2end"
        model.ignore = ["optic_disc", "fovea"]
        model.preprocess.resize = "stretch"
        datasets.eyes = { images = "images", boxes = "boxes" }
        gates.look = { check = "explanations", samples = 120, superpixels = 30, min.pointing = 0.65 }
    """
    model = onnx.load(Path(fundus.__file__).with_name("detector.onnx"))
    onnx.save(model, tmp_path / "model.onnx")
    assert figures(runner_of(tmp_path, text))["pointing"].low > 0.65
    for weights in model.graph.initializer:
        if len(weights.dims) == 4:
            values = onnx.numpy_helper.to_array(weights)
            weights.CopyFrom(onnx.numpy_helper.from_array(rng.permuted(values), weights.name))
    onnx.save(model, tmp_path / "model.onnx")
    assert figures(runner_of(tmp_path, text))["pointing"].high < 0.65


def test_progress_is_shown(spots, monkeypatch):
    monkeypatch.setattr("visado.inference.progress.LOG_SECONDS", 0)
    log, plan = io.StringIO(), runner_of(spots, plan_text("images = 3\nmin.faithfulness = 0")).plan
    figures(open_runner(plan, spots / "cache", log))
    assert "explaining spots" in log.getvalue() and "2/3" in log.getvalue()
