"""The keys of [model] that a timm or transformers config beside the model file gives."""

import json
from pathlib import Path
from typing import Any

from visado.errors import PlanError
from visado.plan.class_names import distinct

Keys = dict[str, Any]

PILLOW_FILTERS = {2: "pillow-bilinear", 3: "pillow-bicubic"}
SIGMOID_DETRS = {"conditional_detr", "d_fine", "dab-detr", "deformable_detr", "rt_detr", "rt_detr_v2"}
SOFTMAX_DETRS = {"detr", "table-transformer", "yolos"}
UNCROPPED_FROM = 384  # At this size ConvNeXt's processor stretches.


def configured(model: Path) -> Keys:
    """On a model hub, the configs sit one folder above `onnx/`."""
    folder = model.absolute().parent
    folder = folder.parent if folder.name == "onnx" and not (folder / "config.json").exists() else folder
    try:
        config, processor = (_read(folder / name) for name in ("config.json", "preprocessor_config.json"))
        table = _timm(config) if "pretrained_cfg" in config else _transformers(config, processor)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, OSError) as error:
        raise PlanError(
            f"the config files in {folder} cannot be read as timm's or transformers' ({error!r}); "
            "repair them, or move them and give the settings as flags"
        ) from None
    return {key: value for key, value in table.items() if value}


def _read(file: Path) -> Keys:
    content = json.loads(file.read_bytes()) if file.is_file() else {}
    return content if isinstance(content, dict) else {}


def _timm(config: Keys) -> Keys:
    trained = config["pretrained_cfg"]
    channels, *size = trained["input_size"]
    mode = {"center": "center-crop", "squash": "squash"}.get(trained.get("crop_mode") or "center")
    steps = {
        "filter": f"pillow-{trained.get('interpolation', 'bicubic')}",
        "mean": trained["mean"],
        "std": trained["std"],
        "size": size,
    }
    steps |= {"resize": mode, "crop_fraction": trained.get("crop_pct") or 0.875} if mode else {}
    steps |= {"channels": "grey"} if channels == 1 else {}
    names = config.get("label_names") or trained.get("label_names")
    return {"output": "logits", "classes": _in_order(names), "preprocess": steps}


def _transformers(config: Keys, processor: Keys) -> Keys:
    kind, output = config.get("model_type"), None
    if kind in SIGMOID_DETRS | SOFTMAX_DETRS:
        output = "detr" if kind in SOFTMAX_DETRS else "detr-sigmoid"
    elif any("ForImageClassification" in name for name in config.get("architectures") or ()):
        output = (
            None if config.get("problem_type") in ("multi_label_classification", "regression") else "logits"
        )
    steps = _geometry(processor) | _pixel_values(processor) if "size" in processor else {}
    return {"output": output, "classes": _in_order(config.get("id2label")), "preprocess": steps}


def _in_order(names: Any) -> list[str]:
    listed = [names[str(at)] for at in range(len(names))] if isinstance(names, dict) else names or []
    return list(distinct(list(map(str, listed))))


def _geometry(processor: Keys) -> Keys:
    """Empty for a way of resizing that no key describes, so that the user is asked."""
    size, crop = processor["size"], processor.get("do_center_crop") and processor.get("crop_size")
    crop = [crop["height"], crop["width"]] if isinstance(crop, dict) else crop and [crop, crop]
    if isinstance(size, int):  # Older files, in which its meaning follows from the other keys.
        by_short_side = crop or processor.keys() & {"crop_pct", "max_size"}
        size = {"shortest_edge": size} if by_short_side else {"height": size, "width": size}
        size |= {"longest_edge": processor["max_size"]} if "max_size" in processor else {}
    if not processor.get("do_resize", True) or processor.get("pad_size"):
        return {}
    match size:
        case {"height": int(height), "width": int(width)} if not processor.get("crop_pct"):
            if crop:
                return {"resize": "squash", "size": crop, "crop_fraction": crop[0] / height}
            return {"resize": "stretch", "size": [height, width]}
        case {"shortest_edge": int(short), "longest_edge": int(long)}:
            return {"resize": "short-side", "size": [short, long]}
        case {"shortest_edge": int(short)} if share := processor.get("crop_pct"):
            cropped = {"resize": "center-crop", "crop_fraction": share}
            return (cropped if short < UNCROPPED_FROM else {"resize": "stretch"}) | {"size": [short, short]}
        case {"shortest_edge": int(short)} if crop:
            return {"resize": "center-crop", "size": crop, "crop_fraction": crop[0] / short}
    return {}


def _pixel_values(processor: Keys) -> Keys:
    """transformers computes (pixel * factor - mean) / std, and a plan (pixel / 255 - mean) / std."""
    factor = processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1
    mean, std = [0, 0, 0], [1, 1, 1]
    if processor.get("do_normalize", True) and processor.get("image_mean") is not None:
        mean, std = processor["image_mean"], processor["image_std"]
    if processor.get("rescale_offset") or processor.get("include_top"):
        raise ValueError("EfficientNet's processor normalises twice")
    scale = round(255 * factor, 9)
    return {
        "filter": PILLOW_FILTERS[processor.get("resample", 2)],
        "channels": "bgr" if processor.get("do_flip_channel_order") else "rgb",
        "mean": [value / scale for value in mean],
        "std": [value / scale for value in std],
    }
