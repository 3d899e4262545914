"""Files that real exporters write, decoded here and by the exporters' own code. The weights are random."""

import json
import os
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from graphs import classifier, spec
from PIL import Image

from visado import api
from visado.drafting.settings import ModelFlags, model_table
from visado.models.contract import BATCHES, check_contract
from visado.models.metadata import read_info
from visado.models.pipeline import Model
from visado.models.preprocess import resize
from visado.plan.model_spec import ModelSpec, Preprocess

pytestmark = pytest.mark.torch

NAMES = {0: "ant", 1: "bee", 2: "wasp"}
SHAPES = [(203, 331), (310, 177), (50, 61), (128, 128)]


def picture(height, width):
    coarse = np.random.default_rng(height).integers(0, 256, (9, 9, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


PICTURES = [picture(*shape) for shape in SHAPES]


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    module.manual_seed(0)
    module.set_num_threads(1)
    return module


@pytest.fixture(scope="module")
def ultralytics(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("settings"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", os.environ.copy())  # It sets variables of its own at import.
        os.environ.update(
            YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=folder
        )
        yield pytest.importorskip("ultralytics")


def enliven(torch, network, size):
    """Fresh weights give every image the same answer. Fit the batch norms so that the signal gets through."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.data.fill_(0.5)
            layer.train()
    images = np.stack([cv2.resize(picture(40 + seed, 40), size[::-1]) for seed in range(8)])
    with torch.no_grad():
        network(torch.from_numpy(images).permute(0, 3, 1, 2) / 255)
    network.eval()


def export(torch, ultralytics, folder, config, size, small_boxes=False, **options):
    kind = ultralytics.RTDETR if "rtdetr" in config else ultralytics.YOLO
    peer = kind(config)
    peer.model = type(peer.model)(config, nc=len(NAMES), verbose=False).eval()
    peer.model.names, peer.model.task, peer.model.args = NAMES, peer.task, {"imgsz": size, "data": None}
    peer.model.pt_path = str(folder / "model.pt")
    for name, weights in peer.model.model[-1].named_parameters():
        if (
            "cv3" in name and name.split(".")[-3].isdigit() and weights.shape[0] == len(NAMES)
        ) or "linear." in name:
            weights.data.normal_(-1.5 * (weights.ndim == 1), 0.05 if weights.ndim == 1 else 0.3)
        elif "score_head" in name:
            weights.data.normal_(-1.5 * (weights.ndim == 1), 0.05)
        elif small_boxes and re.fullmatch(r"cv2\.\d\.2\.bias", name):
            weights.data = -0.7 * torch.arange(16.0).repeat(4)  # Each side favours the near bins.
    enliven(torch, peer.model, size)
    path = peer.export(format="onnx", imgsz=list(size), simplify=False, **options)
    return Path(path), ultralytics.YOLO(path, task=peer.task)


def assert_same_rows(ours, theirs):
    """Row for row, in any order, since near-equal scores may swap."""
    assert len(ours) == len(theirs) > 0
    gaps = np.abs(ours[:, None] - theirs[None]) / [0.05, 0.05, 0.05, 0.05, 1e-4, 0.5]
    assert max(gaps.max(axis=2).min(axis=0).max(), gaps.max(axis=2).min(axis=1).max()) < 1
    assert (np.diff(ours[:, 4]) <= 0).all()


@pytest.mark.parametrize(
    ("config", "options", "output"),
    [
        ("yolo11n.yaml", {}, "yolo-v8"),
        ("yolov8n.yaml", {"dynamic": True}, "yolo-v8"),
        ("yolov8n.yaml", {"nms": True, "batch": 2}, "yolo-end2end"),
        ("yolo26n.yaml", {"nms": False}, "yolo-end2end"),
        ("rtdetr-l.yaml", {}, "rt-detr"),
    ],
)
def test_ultralytics_detectors(torch, ultralytics, tmp_path, config, options, output):
    size = (160, 160) if output == "rt-detr" else (128, 160)
    path, peer = export(torch, ultralytics, tmp_path, config, size, **options)
    model = Model(ModelSpec(path=path, preprocess=read_info(path).preprocess, min_score=0.25))
    assert (model.spec.output, model.spec.classes, model.input_size) == (output, (*NAMES.values(),), size)
    spreads = []
    for pixels in PICTURES:
        source = [pixels[..., ::-1].copy()] * options.get("batch", 1)
        theirs = peer.predict(source, imgsz=size, conf=0.25, rect=False)[0].boxes.data.numpy()
        theirs[:, :4] = theirs[:, :4].clip(0, pixels.shape[1::-1] * 2)
        theirs[:, 2:4] = np.maximum(theirs[:, 2:4], theirs[:, :2])  # An untrained YOLO26 inverts some boxes.
        assert_same_rows(model.predict(pixels), theirs)
        spreads.append(np.ptp(theirs[:, 4]))
    assert max(spreads) > 0.1
    assert set(check_contract(model.spec, PICTURES).values()) == {None}


def test_embedded_nms_with_a_dynamic_batch_answers_only_for_the_first_image(torch, ultralytics, tmp_path):
    path, _ = export(torch, ultralytics, tmp_path, "yolov8n.yaml", (128, 160), nms=True, dynamic=True)
    faults = check_contract(ModelSpec(path=path, preprocess=read_info(path).preprocess), PICTURES)
    assert [clause for clause, fault in faults.items() if fault] == [BATCHES]


def test_embedded_nms_passes_against_its_own_raw_export(torch, ultralytics, project):
    files = []
    for name, options in (("raw", {}), ("nms", {"nms": True})):
        torch.manual_seed(0)
        (folder := project.path / name).mkdir()
        files.append(export(torch, ultralytics, folder, "yolov8n.yaml", (128, 128), True, **options)[0])
    (images := project.path / "images").mkdir()
    for number in range(60):
        cv2.imwrite(str(images / f"{number}.png"), picture(100 + number, 128))
    evidence = api.compare(*files, images, max_flip_rate=0.2)
    assert {result.status for result in evidence.gates} == {"PASS"}, evidence.summary
    assert any("lists no box below 0.25" in sentence for sentence in evidence.limitations)


def test_ultralytics_classifier(torch, ultralytics, tmp_path):
    path, peer = export(torch, ultralytics, tmp_path, "yolo11n-cls.yaml", (64, 64))
    model = Model(ModelSpec(path=path, preprocess=read_info(path).preprocess))
    ours = np.array([model.predict(pixels) for pixels in PICTURES])
    theirs = [peer.predict(pixels[..., ::-1].copy(), imgsz=64)[0].probs.data.numpy() for pixels in PICTURES]
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert np.ptp(ours, axis=0).max() > 0.01
    assert set(check_contract(model.spec, PICTURES).values()) == {None}


def test_resizing_gives_the_pixels_of_ultralytics_and_torchvision(ultralytics):
    from torchvision import transforms
    from ultralytics.data.augment import LetterBox

    for height, width in np.random.default_rng(0).integers(20, 700, (60, 2)):
        pixels = picture(height, width)
        assert np.array_equal(
            resize(pixels, Preprocess(resize="letterbox"), (96, 128)), LetterBox((96, 128))(image=pixels)
        )
        for short_side in (224, 232, 256):
            theirs = transforms.CenterCrop(224)(transforms.Resize(short_side)(Image.fromarray(pixels)))
            crop = Preprocess(resize="center-crop", filter="pillow-bilinear", crop_fraction=224 / short_side)
            assert np.array_equal(resize(pixels, crop, (224, 224)), theirs)


def test_transformers_detr(torch, tmp_path):
    transformers = pytest.importorskip("transformers")
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"]
    )
    small = {
        "d_model": 32,
        "encoder_layers": 1,
        "decoder_layers": 1,
        "encoder_ffn_dim": 32,
        "decoder_ffn_dim": 32,
    }
    config = transformers.DetrConfig(
        backbone_config=backbone, num_queries=20, id2label=NAMES, init_std=0.2, **small
    )
    network = transformers.DetrForObjectDetection(config).eval()
    processor = transformers.DetrImageProcessorPil(size={"height": 64, "width": 96})
    example = processor(PICTURES[0], return_tensors="pt")
    path = tmp_path / "detr.onnx"
    names = {"input_names": ["pixel_values", "pixel_mask"], "output_names": ["logits", "pred_boxes"]}
    torch.onnx.export(network, (example["pixel_values"], example["pixel_mask"]), path, dynamo=False, **names)
    imagenet = {"filter": "pillow-bilinear", "mean": processor.image_mean, "std": processor.image_std}
    model = Model(spec(path, "detr", NAMES.values(), imagenet))
    for pixels in PICTURES:
        with torch.no_grad():
            outputs = network(**processor(pixels, return_tensors="pt"))
        found = processor.post_process_object_detection(outputs, 0.05, [pixels.shape[:2]])[0]
        boxes = found["boxes"].numpy().clip(0, pixels.shape[1::-1] * 2)
        assert_same_rows(model.predict(pixels), np.column_stack([boxes, found["scores"], found["labels"]]))
        assert np.ptp(found["scores"].numpy()) > 0.01
    assert set(check_contract(model.spec, PICTURES).values()) == {None}


def test_a_v5_head_against_torchvision_s_nms(torch, tmp_path):
    from torchvision import ops

    class Head(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.cells = torch.nn.Conv2d(3, 8, 4, 4)

        def forward(self, images):
            rows = (4 * self.cells(2 * images - 1)).sigmoid().flatten(2).transpose(1, 2)
            return rows * torch.tensor([64, 64, 32, 32, 1, 1, 1, 1])

    head, path, pixels = Head().eval(), tmp_path / "v5.onnx", picture(64, 64)
    images = torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255
    torch.onnx.export(head, (images,), path, external_data=True)
    rows = head(images)[0].detach()
    scores, labels = (rows[:, 5:] * rows[:, 4:5]).max(dim=1)
    boxes = ops.box_convert(rows[:, :4], "cxcywh", "xyxy")
    kept = [index for index in ops.batched_nms(boxes, scores, labels, 0.45).tolist() if scores[index] >= 0.2]
    assert len(kept) < (scores >= 0.2).sum() < len(scores)
    ours = Model(spec(path, "yolo-v5", min_score=0.2, iou=0.45)).predict(pixels)
    assert_same_rows(ours, np.column_stack([boxes.clip(0, 64), scores, labels])[kept])
    assert len(read_info(path).files) == 2


def drafted(path, **flags):
    """The model as `visado init` would write it down."""
    missing = {}
    table = model_table(ModelFlags(**flags), [read_info(path)], missing)
    assert missing == {}
    return Model(ModelSpec(path=path, **table))


@pytest.mark.parametrize("crop_mode", ["center", "squash"])
def test_a_timm_classifier_is_drafted_from_its_config(torch, tmp_path, crop_mode):
    timm = pytest.importorskip("timm")
    trained = {"input_size": (3, 64, 64), "crop_pct": 0.9, "crop_mode": crop_mode, "interpolation": "bicubic"}
    network = timm.create_model("test_resnet", num_classes=3, pretrained_cfg_overlay=trained)
    enliven(torch, network, (64, 64))
    timm.models._hub.save_config_for_hf(network, tmp_path / "config.json", {"label_names": [*NAMES.values()]})
    torch.onnx.export(network, (torch.zeros(1, 3, 64, 64),), tmp_path / "m.onnx", dynamo=False)
    model = drafted(tmp_path / "m.onnx")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    for pixels in PICTURES:
        tensor = transform(Image.fromarray(pixels))[None]
        np.testing.assert_allclose(model.tensor(model.resize(pixels)), tensor, atol=1e-5)
        np.testing.assert_allclose(model.predict(pixels), network(tensor).softmax(1).detach()[0], atol=1e-4)
    assert model.spec.classes == (*NAMES.values(),)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ViT", {}),
        ("DeiT", {}),
        ("ConvNext", {"size": {"shortest_edge": 224}}),
        ("CLIP", {}),
        ("Detr", {"size": {"shortest_edge": 100, "longest_edge": 167}}),
        ("RTDetr", {}),
    ],
)
def test_a_transformers_processor_gives_the_pixels_of_the_drafted_plan(tmp_path, name, options):
    processor = getattr(pytest.importorskip("transformers"), f"{name}ImageProcessorPil")(**options)
    processor.save_pretrained(tmp_path)
    model = drafted(classifier(tmp_path / "m.onnx", shape=(1, 3, "h", "w")), classes=list("abc"))
    for pixels in PICTURES:
        (theirs,) = processor(Image.fromarray(pixels))["pixel_values"]
        ours = model.tensor(model.resize(pixels))[0]
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_transformers_rt_detr(torch, tmp_path):
    transformers = pytest.importorskip("transformers")
    stages = {"hidden_sizes": [8] * 4, "depths": [1] * 4, "out_indices": [2, 3, 4], "layer_type": "basic"}
    small = {"encoder_hidden_dim": 32, "d_model": 32, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    config = transformers.RTDetrConfig(
        backbone_config=transformers.RTDetrResNetConfig(embedding_size=8, **stages),
        encoder_in_channels=[8] * 3,
        decoder_in_channels=[32] * 3,
        decoder_layers=1,
        num_queries=12,
        id2label=NAMES,
        **small,
    )
    network = transformers.RTDetrForObjectDetection(config)
    enliven(torch, network.eval(), (64, 64))
    processor = transformers.RTDetrImageProcessorPil(size={"height": 64, "width": 64})
    for saved in (config, processor):
        saved.save_pretrained(tmp_path)
    names = {"input_names": ["pixel_values"], "output_names": ["logits", "pred_boxes"]}
    torch.onnx.export(network, (torch.rand(1, 3, 64, 64),), tmp_path / "m.onnx", dynamo=False, **names)
    model, pixels = drafted(tmp_path / "m.onnx"), PICTURES[0]
    with torch.no_grad():
        outputs = network(**processor(pixels, return_tensors="pt"))
    found = processor.post_process_object_detection(outputs, 0.05, [pixels.shape[:2]])[0]
    boxes = found["boxes"].numpy().clip(0, pixels.shape[1::-1] * 2)
    assert_same_rows(model.predict(pixels), np.column_stack([boxes, found["scores"], found["labels"]]))


def test_a_torchvision_detector_that_takes_one_image_without_a_batch(torch, tmp_path):
    from torchvision.models.detection import FCOS
    from torchvision.models.detection.anchor_utils import AnchorGenerator

    backbone = torch.nn.Conv2d(3, 32, 16, 16)
    anchors = AnchorGenerator(((16,),), ((1.0,),))
    network = FCOS(backbone, 3, 64, 64, anchor_generator=anchors, score_thresh=0.05).eval()
    network.head.regression_head.bbox_reg.bias.data.fill_(1)
    pixels = picture(64, 64)
    image = torch.from_numpy(pixels).permute(2, 0, 1) / 255
    names = ["boxes", "scores", "labels"]
    torch.onnx.export(network, ([image],), tmp_path / "m.onnx", dynamo=False, output_names=names)
    model = drafted(tmp_path / "m.onnx", classes=list("abc"), resize="stretch")
    (found,) = network([image])
    assert_same_rows(model.predict(pixels), np.column_stack([found[name].detach() for name in names]))


def test_map_is_that_of_yolo_val(torch, ultralytics, project):
    """The true boxes are some of the model's own, moved a little, whether they score high or low."""
    path, peer = export(torch, ultralytics, project.path, "yolo11n.yaml", (128, 128), small_boxes=True)
    random = np.random.default_rng(0)
    for folder in ("images", "labels"):
        (project.path / folder).mkdir()
    for number in range(24):
        pixels = picture(100 + number, 128)
        cv2.imwrite(str(project.path / f"images/{number}.png"), pixels)
        found = peer.predict(pixels, conf=0.001, imgsz=128, verbose=False)[0].boxes
        chosen = random.random(len(found)) < np.linspace(0.9, 0.3, len(found)) ** 3
        boxes = (found.xywhn.numpy() * random.normal(1, 0.01, (len(found), 4))).clip(0, 1)
        chosen &= ((found.xyxyn > 0) & (found.xyxyn < 1)).all(axis=1).numpy()
        rows = np.column_stack([found.cls.numpy(), boxes])[chosen]
        np.savetxt(project.path / f"labels/{number}.txt", rows, ["%d"] + ["%.6f"] * 4)
    (data := project.path / "data.yaml").write_text(
        json.dumps(
            {"path": str(project.path), "train": "images", "val": "images", "names": list(NAMES.values())}
        )
    )
    theirs = peer.val(
        data=str(data), imgsz=128, batch=1, workers=0, plots=False, project=str(project.path)
    ).box
    project.plan["model"] = {"path": path.name, "min_score": 0.25, "preprocess": {"resize": "letterbox"}}
    project.plan["datasets"]["test"] = {"images": "images", "boxes": "labels"}
    project.plan["gates"]["q"] = {"check": "boxes", "min": {"map50": 0.01, "map50_95": 0.01}}
    run = project.run()
    ours = [run.entry("q", figure)["estimate"] for figure in ("map50", "map50_95")]
    print(f"visado {ours}, yolo val {theirs.map50, theirs.map}")
    assert 0.05 < theirs.map < 0.9
    assert ours == pytest.approx([theirs.map50, theirs.map], abs=0.005)
