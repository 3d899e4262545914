"""What a model file says about itself, read without running it."""

import ast
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any, Literal

import numpy as np

from visado.digests import Stamp, digest_of_file
from visado.errors import ModelError
from visado.models import python_models, tflite, user_code
from visado.models.endings import endings
from visado.models.formats import format_of
from visado.models.runtimes import Port, cannot
from visado.plan.functions import file_of
from visado.plan.model_spec import NOT_SUPPORTED, Layout, ModelSpec, Preprocess
from visado.tasks.raw import Ending

ONNX_MESSAGES = "onnx.onnx_ml_pb2"
UNSUPPORTED = {"segment": "instance masks", "pose": "keypoints", "obb": "oriented boxes"}


@dataclass(frozen=True)
class ModelInfo:
    files: tuple[Path, ...]  # The model, then its external data or the modules that it imports.
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]  # Empty where only running the model tells.
    opset: int | None = None
    classes: tuple[str, ...] = ()
    output: Layout | None = None
    box_units: Literal["fraction"] | None = (
        None  # Set where the exporter departs from the layout's own units.
    )
    size: tuple[int, int] | None = None  # Height and width: the graph's, or else the exporter's.
    preprocess: Preprocess | None = None  # What the exporter is known to expect. Only ever a suggestion.
    endings: Mapping[str, Ending] = field(default_factory=dict)  # By output, where the graph shows it.
    unsupported: str | None = None  # What its exporter says that it gives, if visado cannot judge that.

    @property
    def size_bytes(self) -> int:
        return sum(_stamp(file).size for file in self.files)


def read_info(path: Path) -> ModelInfo:
    if format_of(path) == "python":
        _stamp(file_of(path))
        return ModelInfo(tuple(user_code.source_files(path)), (python_models.SOURCE_INPUT,), ())
    info = _read_info(path, _stamp(path))
    for sidecar in info.files[1:]:
        if not sidecar.is_file():
            raise ModelError(
                f"{path} keeps weights in {sidecar}, which is missing. Copy it along with the model.",
                public="The model's external data file is missing.",
            )
    return info


def file_hashes(path: Path) -> list[str]:
    """The SHA-256 of the model and of each of its other files. Nothing in them is run."""
    files = [path] if format_of(path) == "pt2" else read_info(path).files
    return [_sha256(file, _stamp(file)) for file in files]


def complete(spec: ModelSpec) -> ModelSpec:
    """Fill in from the file's metadata what the plan leaves out."""
    if spec.path is None:
        return spec
    try:
        info = read_info(spec.path)
    except ModelError:
        if spec.classes and spec.output:
            return spec  # The plan stands on its own. The file is refused when it is run.
        raise
    if not (spec.decode or spec.fields):
        require_supported(info)
    known: dict[str, Any] = {"classes": info.classes, "output": info.output, "box_units": info.box_units}
    if spec.decode:  # The file's layout is not that of what the function returns.
        known = {"classes": info.classes}
    update = {key: value for key, value in known.items() if value and not getattr(spec, key)}
    if steps := spec.preprocess:
        image = info.inputs[0].batched
        implied: dict[str, Any] = {"size": info.size} if not steps.size and None in image.size else {}
        if len(image.shape) == 4 and image.channels == 1 and "channels" not in steps.model_fields_set:
            implied["channels"] = "grey"
        update["preprocess"] = steps.model_copy(update=implied)
    return spec.model_copy(update=update)


def require_supported(info: ModelInfo) -> None:
    if info.unsupported:
        reason = f"gives {info.unsupported}, by its metadata. {NOT_SUPPORTED}"
        raise ModelError(f"{info.files[0]} {reason}", public=f"The model {reason}")


def _stamp(file: Path) -> Stamp:
    try:
        return Stamp.of(file.stat())
    except FileNotFoundError:
        raise ModelError(f"{file} does not exist.", public="The model file does not exist.") from None
    except OSError as error:
        raise _unreadable(file, error) from error


def _unreadable(file: Path, cause: object) -> ModelError:
    return ModelError(
        f"{file} cannot be read as an ONNX or TFLite model: {cause}. "
        "It may be cut short, a Git LFS pointer or a training checkpoint; copy or export it again.",
        public="The model file cannot be read as ONNX or TFLite.",
    )


@lru_cache(maxsize=1024)
def _sha256(file: Path, _version: Stamp) -> str:
    try:
        return digest_of_file(file)
    except OSError as error:
        raise _unreadable(file, error) from error


@lru_cache(maxsize=64)
def _read_info(path: Path, _version: Stamp) -> ModelInfo:
    sidecars: list[Path] = []
    opset, ends = None, {}
    if (kind := format_of(path)) == "pt2":
        inputs = python_models.describe_exported(path)
        if not inputs:
            raise _unreadable(path, "it has no input")
        return ModelInfo((path,), inputs, (), size=_size(inputs[0].batched.size))
    if kind in ("tflite", "ort"):
        inputs, outputs, tags = tflite.describe(path) if kind == "tflite" else _describe_ort(path)
    else:
        model = _parse_onnx(path)
        weights = {tensor.name for tensor in model.graph.initializer}  # Old exporters list them as inputs.
        inputs = tuple(_port(value) for value in model.graph.input if value.name not in weights)
        outputs = tuple(_port(value) for value in model.graph.output)
        tags = {entry.key: _literal(entry.value) for entry in model.metadata_props}
        ends = endings(model.graph)
        sidecars = [path.parent / name for name in sorted(set(_external_data(model)))]
        opset = max(
            (used.version for used in model.opset_import if used.domain in ("", "ai.onnx")), default=None
        )
    if not inputs or not outputs:
        raise _unreadable(path, "it has no input or no output")
    inputs = tuple(sorted(inputs, key=lambda port: len(port.shape) != 4))  # The image comes first.
    classes = _classes(tags.get("names"))
    output = _layout(tags, outputs[0], len(classes))
    size = _size(inputs[0].batched.size) or _size(tags.get("imgsz"))
    # Ultralytics divides boxes by the input size for TFLite, so that int8 has room for the scores.
    divided = kind == "tflite" and (
        output == "yolo-v8" or (output == "yolo-end2end" and inputs[0].channels_last)
    )
    return ModelInfo(
        files=(path, *sidecars),
        inputs=inputs,
        outputs=outputs,
        opset=opset,
        classes=classes,
        output=output,
        box_units="fraction" if divided else None,
        size=size,
        preprocess=_usual_preprocess(tags, size),
        endings=ends,
        unsupported=UNSUPPORTED.get(str(tags.get("task"))) if tags.get("author") == "Ultralytics" else None,
    )


def _describe_ort(path: Path) -> tuple[tuple[Port, ...], tuple[Port, ...], dict[str, Any]]:
    """Only onnxruntime reads its own format."""
    import onnxruntime

    def port(value: Any) -> Port:
        dtype = _dtype(value.type.removeprefix("tensor(").removesuffix(")"))
        return Port(value.name, tuple(side if isinstance(side, int) else None for side in value.shape), dtype)

    try:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's exceptions share no base class.
        raise cannot("load", path, error) from error
    tags = {key: _literal(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    return tuple(map(port, session.get_inputs())), tuple(map(port, session.get_outputs())), tags


def _parse_onnx(path: Path) -> Any:
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    try:
        return _onnx_messages().ModelProto.FromString(path.read_bytes())
    except (DecodeError, OSError) as error:
        raise _unreadable(path, error) from error


@cache
def _onnx_messages() -> Any:
    """The one module of the onnx package that defines the format. The whole takes half a second to import."""
    if loaded := sys.modules.get(ONNX_MESSAGES):
        return loaded
    package = find_spec("onnx")
    spec = package and PathFinder.find_spec(ONNX_MESSAGES, package.submodule_search_locations)
    assert spec and spec.loader
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


def _port(value: Any) -> Port:
    tensor = value.type.tensor_type
    names = {number: name for name, number in _onnx_messages().TensorProto.DataType.items()}
    shape = tuple(axis.dim_value if axis.dim_value > 0 else None for axis in tensor.shape.dim)
    return Port(value.name, shape, _dtype(names.get(tensor.elem_type, "").lower()))


def _dtype(kind: str) -> np.dtype[Any]:
    """From ONNX's name. It is `object` for a sequence, a map, or what numpy lacks, such as bfloat16."""
    dtype = np.dtype({"float": "float32"}.get(kind, kind if kind in np.sctypeDict else "object"))
    return dtype if dtype.isbuiltin == 1 else np.dtype(object)


def _external_data(message: Any) -> Iterator[str]:
    """Tensors also sit in attributes, subgraphs, functions and sparse weights, so walk everything."""
    if message.DESCRIPTOR.name == "TensorProto":
        if message.data_location == message.EXTERNAL:
            yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for member, value in message.ListFields():
        if member.message_type is not None and member.message_type.name != "ValueInfoProto":
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _external_data(child)


def _literal(text: str) -> Any:
    """Ultralytics writes each value with Python's str(), so plain words are not quoted."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text)
    return text


def _classes(names: object) -> tuple[str, ...]:
    if isinstance(names, dict):
        by_index = {str(index): name for index, name in names.items()}
        names = [by_index.get(str(index)) for index in range(len(names))]
    return tuple(map(str, names)) if isinstance(names, list | tuple) and None not in names else ()


def _size(sides: object) -> tuple[int, int] | None:
    match sides:
        case [int(height), int(width)] if height > 0 and width > 0:
            return height, width
    return None


def _layout(tags: Mapping[str, Any], first: Port, classes: int) -> Layout | None:
    if tags.get("author") != "Ultralytics":
        return None
    match tags:
        case {"task": "classify"}:
            return "probabilities"
        case {"task": "detect", "head": "RTDETRDecoder"}:
            return "rt-detr"
        case {"task": "detect", "end2end": True} | {"task": "detect", "args": {"nms": True}}:
            return "yolo-end2end"
        case {"task": "detect", "head": "Detect" | "v10Detect", "end2end": False}:
            return "yolo-v8"
        # Older releases do not name the head. Of their detectors, only the raw one has a column per anchor.
        case {"task": "detect"} if (
            first.shape[1:-1] == (4 + classes,) and (first.shape[2] or 0) > 4 + classes
        ):
            return "yolo-v8"
    return None


def _usual_preprocess(tags: Mapping[str, Any], size: tuple[int, int] | None) -> Preprocess | None:
    match tags:
        case {"author": "Ultralytics", "task": "classify"}:
            return Preprocess(
                resize="stretch" if size and size[0] != size[1] else "center-crop", filter="pillow-bilinear"
            )
        case {"author": "Ultralytics", "head": "RTDETRDecoder"}:
            return Preprocess(resize="stretch")
        case {"author": "Ultralytics", "task": "detect"}:
            return Preprocess(resize="letterbox")
    return None
