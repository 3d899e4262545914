import json

from visado.drafting.configs import configured
from visado.plan.class_names import shared_name


def test_unused_slots_of_a_config_are_still_known_for_what_they_are(tmp_path):
    """YOLO labels that point at such a slot are refused by that name."""
    names = ["N/A", "cat", "N/A", "dog"]
    config = {"model_type": "detr", "id2label": dict(enumerate(names))}
    (tmp_path / "config.json").write_text(json.dumps(config))
    classes = configured(tmp_path / "model.onnx")["classes"]
    assert len(set(classes)) == len(names)
    assert list(map(shared_name, classes)) == names
