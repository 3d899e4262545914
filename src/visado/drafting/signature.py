"""The keys of [model] that a file gives away: by its metadata, its graph, or a config beside it."""

from visado.drafting.configs import Keys, configured
from visado.errors import PlanError
from visado.models.metadata import ModelInfo
from visado.tasks.registry import keys_by_graph


def evident_keys(info: ModelInfo, resize: str | None) -> Keys:
    """`resize` is the user's own word on it, if there is one."""
    table: Keys = {}
    if info.output is None:  # Or a config of some other model in the folder would outvote the file's own.
        try:
            table = configured(info.files[0])
        except PlanError:
            if resize is None:
                raise
    steps, image = table.get("preprocess", {}), info.inputs[0].batched
    if info.preprocess:
        steps = info.preprocess.model_dump(exclude_unset=True)
    if info.size:
        steps["size"] = info.size
        if steps.get("resize") == "short-side":
            del steps["resize"]
    if resize not in (None, steps.get("resize")):
        steps.pop("crop_fraction", None)
    if len(image.shape) == 4 and image.channels == 1:
        steps["channels"] = "grey"
    shapes = {port.name: port.shape for port in info.outputs}
    inputs = [port.name for port in info.inputs]
    stated = {"output": info.output} if info.output else keys_by_graph(shapes, info.endings, inputs)
    return table | stated | ({"classes": info.classes} if info.classes else {}) | {"preprocess": steps}
