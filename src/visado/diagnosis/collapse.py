"""A model that gives one answer whatever it is shown."""

from pathlib import Path

from visado.diagnosis.recovery import NEARLY_ALL, commonest_answer
from visado.diagnosis.trials import Trials
from visado.evidence.records import Cause
from visado.models.formats import format_of
from visado.tasks.outputs import Outputs

LEAST_WRONG = 10
LEAST_SHARE_WRONG = 0.25
QUANTISED_OPERATORS = ("Quantize", "Dequantize", "QLinear", "Integer", "NBits")
QUANTISE_AGAIN = (
    "Quantise it again, calibrated on real images with the plan's preprocessing, or ship fp16. To learn "
    "which nodes to leave in float, compare a QDQ export with the very ONNX file that it was made from."
)
EXPORT_AGAIN = (
    "Check that the trained weights were exported, and the preprocessing that they were trained with."
)


def collapse(sample: Trials, outputs: Outputs) -> Cause | None:
    model, size = sample.task.spec, len(sample.cases)
    answer, gives_it = commonest_answer(sample, outputs)
    wrong = (gives_it & (sample.decisions(outputs) != sample.wanted)).sum()
    if gives_it.mean() < NEARLY_ALL or wrong < max(LEAST_WRONG, LEAST_SHARE_WRONG * size):
        return None
    if (does := sample.task.collapsed_to(answer, sample.wanted)) is None:
        return None
    assert model.path
    quantised = _is_quantised(model.path)
    cause = (
        "a collapsed quantisation: the graph is quantised, and it" if quantised else "a collapsed model: it"
    )
    judge = "the labels disagree" if sample.against is None else f"the reference {sample.against} disagrees"
    return Cause(
        gate=sample.gate.name,
        cause=f"{cause} {does} on nearly every image.",
        shown_by=f"It does so on {gives_it.sum()} of {size} sampled images, and {judge} on {wrong} of them. "
        "None of the usual settings restores it.",
        fix=QUANTISE_AGAIN if quantised else EXPORT_AGAIN,
    )


def _is_quantised(path: Path) -> bool:
    if format_of(path) == "tflite":
        from ai_edge_litert.interpreter import Interpreter

        tensors = Interpreter(str(path)).get_tensor_details()
        return any(len(tensor["quantization_parameters"]["scales"]) for tensor in tensors)
    if format_of(path) != "onnx":
        return False
    import onnx

    nodes = onnx.load(path, format="protobuf", load_external_data=False).graph.node
    return any(part in node.op_type for node in nodes for part in QUANTISED_OPERATORS)
