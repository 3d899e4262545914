import numpy as np
import pytest
from graphs import spec
from scipy.special import expit, softmax

from visado.errors import ModelError
from visado.tasks.classification import logits as classifier
from visado.tasks.detection import layouts
from visado.tasks.registry import task_of

SIZE = (100, 200)
# One object at 20, 10, 60, 30, of the second of two classes, with score 0.8.
LAYOUTS = {
    "yolo-end2end": {"y": [[20, 10, 60, 30, 0.8, 1], [0, 0, 0, 0, 0, 0]]},
    "yolo-v8": {
        "y": np.transpose([[40, 20, 40, 20, 0.1, 0.8], [41, 20, 40, 20, 0, 0.7], [0, 0, 9, 9, 0.01, 0]])
    },
    "yolo-v5": {"y": [[40, 20, 40, 20, 0.8, 0.1, 1], [41, 20, 40, 20, 1, 0, 0.7], [0, 0, 9, 9, 0.01, 1, 0]]},
    "rt-detr": {"y": [[0.2, 0.2, 0.2, 0.2, 0.8, 1], [0.5, 0.5, 0.1, 0.1, 0.01, 0]]},
    "detr": {"b": [[0.2] * 4, [0.5] * 4], "y": np.log([[0.1, 0.8, 0.1], [0.01, 0.01, 0.98]])},
}


def batch(**outputs):
    return {name: np.array([values], np.float32) for name, values in outputs.items()}


def detect(output, rows, classes="ab", **keys):
    return layouts.detections(spec(None, output, classes, **keys), batch(y=rows), SIZE)


def classify(output, values, classes="abc"):
    return classifier.probabilities(spec(None, output, classes), batch(y=values))


@pytest.mark.parametrize("output", LAYOUTS)
def test_every_layout_gives_the_same_detection(output):
    rows = layouts.detections(spec(None, output, "ab"), batch(**LAYOUTS[output]), SIZE)
    np.testing.assert_allclose(rows, [[20, 10, 60, 30, 0.8, 1]], rtol=1e-5)


@pytest.mark.parametrize("output", LAYOUTS)
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_refused_even_below_the_threshold(output, poison):
    for name in LAYOUTS[output]:
        raw = batch(**LAYOUTS[output])
        raw[name][0, -1, -1] = poison
        with pytest.raises(ModelError, match="NaN or infinity"):
            layouts.detections(spec(None, output, "ab", min_score=1), raw, SIZE)


@pytest.mark.parametrize("declared", LAYOUTS)
@pytest.mark.parametrize("actual", ["yolo-v8", "yolo-v5", "detr"])
def test_another_layout_or_class_count_is_refused(declared, actual):
    classes = "abcd" if declared == actual else "ab"
    with pytest.raises(ModelError, match="needs a float output of shape"):
        layouts.detections(spec(None, declared, classes), batch(**LAYOUTS[actual]), SIZE)


@pytest.mark.parametrize(
    ("score", "label", "cause"),
    [
        (1.5, 0, "scores in 0..1"),
        (-2, 0, "scores in 0..1"),
        (0, 0.4, "whole"),
        (0, 2, "index 2"),
        (0, -1, "index -1"),
    ],
)
def test_scores_and_classes_are_checked_before_the_threshold(score, label, cause):
    with pytest.raises(ModelError, match=cause) as caught:
        detect("yolo-end2end", [[0, 0, 1, 1, score, label]])
    assert cause in caught.value.public


@pytest.mark.parametrize(
    ("box_format", "box_units", "box"),
    [
        ("yxyx", None, [10, 20, 30, 60]),
        ("xywh", None, [20, 10, 40, 20]),
        ("cxcywh", None, [40, 20, 40, 20]),
        ("yxyx", "fraction", [0.1, 0.1, 0.3, 0.3]),
    ],
)
def test_the_plan_may_restate_the_boxes(box_format, box_units, box):
    rows = detect("yolo-end2end", [[*box, 0.5, 0]], box_format=box_format, box_units=box_units)
    assert rows[0, :4] == pytest.approx([20, 10, 60, 30])


def test_min_score_is_inclusive_and_exact_and_padding_is_no_detection():
    rows = [[0, 0, 1, 1, score, 0] for score in (0, 0.25, 0.7)]
    assert len(detect("yolo-end2end", rows, min_score=0.25)) == 2
    assert len(detect("yolo-end2end", rows, min_score=0.7)) == 0  # In float32, 0.7 is 0.69999999.
    assert detect("yolo-end2end", rows, min_score=0)[:, 4] == pytest.approx([0.7, 0.25])
    assert detect("yolo-end2end", np.empty((0, 6))).shape == (0, 6)


def test_nms_works_within_a_class_at_the_plan_s_overlap():
    head = np.transpose([[50, 50, 20, 20, 0.9, 0], [52, 50, 20, 20, 0.5, 0], [50, 50, 20, 20, 0, 0.6]])
    assert detect("yolo-v8", head)[:, 4] == pytest.approx([0.9, 0.6])
    assert detect("yolo-v8", head, iou=0.85)[:, 4] == pytest.approx([0.9, 0.6, 0.5])
    assert detect("yolo-v8", head, min_score=0.95).shape == (0, 6)


def test_a_raw_head_keeps_its_best_300():
    scores = np.linspace(0.1, 0.9, 400)
    rows = detect("yolo-v8", np.transpose([[10 * i, 5, 4, 4, score, 0] for i, score in enumerate(scores)]))
    assert rows[:, 4] == pytest.approx(scores[::-1][:300])


def test_detr_with_three_classes_tells_logits_from_boxes_by_name():
    logits, boxes = np.log([[0.1, 0.1, 0.7, 0.1]]), [[0.2] * 4]
    plan = spec(None, "detr", "abc")
    assert layouts.detections(plan, batch(pred_boxes=boxes, logits=logits), SIZE)[0, 5] == 2
    with pytest.raises(ModelError, match="output_name"):
        layouts.detections(plan, batch(a=boxes, b=logits), SIZE)
    assert (
        layouts.detections(spec(None, "detr", "abc", output_name="b"), batch(a=boxes, b=logits), SIZE)[0, 5]
        == 2
    )


def test_the_output_that_fits_is_read_and_a_choice_is_never_guessed():
    raw = {**batch(features=np.zeros(16), head=[0, 1]), "label": np.array([1])}
    assert classifier.probabilities(spec(classes="ab"), raw) == pytest.approx(softmax([0, 1]))
    raw |= batch(aux=[1, 0])
    with pytest.raises(ModelError, match=r"head, aux.*output_name"):
        classifier.probabilities(spec(classes="ab"), raw)
    assert classifier.probabilities(spec(classes="ab", output_name="aux"), raw).argmax() == 0
    with pytest.raises(ModelError, match="did you mean 'head'"):
        classifier.probabilities(spec(classes="ab", output_name="heads"), raw)


def test_logits_go_through_a_softmax_and_one_logit_through_a_sigmoid():
    assert classify("logits", [1000, 999, -5]) == pytest.approx(softmax([1000, 999, -5]))
    assert classify("logits", [[[1]], [[2]], [[3]]]) == pytest.approx(softmax([1, 2, 3]))
    assert classify("logits", [2], "ab") == pytest.approx([expit(-2), expit(2)])
    assert classify("probabilities", [0.25], "ab") == pytest.approx([0.75, 0.25])
    with pytest.raises(ModelError, match="3 classes"):
        classify("logits", [2])


@pytest.mark.parametrize("values", [[2, -1, 0], [0.9, 0.8, 0.1], [0.3, 0.3, 0.3], [0, 0, 0]])
def test_what_is_no_distribution_is_not_probabilities(values):
    with pytest.raises(ModelError, match="sum to 1"):
        classify("probabilities", values)


def test_probabilities_may_be_rounded_as_fp16_and_int8_round_them():
    exact = softmax(np.random.default_rng(0).normal(0, 2, 1000))
    for rounded in (exact.astype(np.float16), np.rint(exact * 256) / 256):
        assert classify("probabilities", rounded, map(str, range(1000))).sum() == pytest.approx(1)


def test_results_are_stacked_by_case():
    one, none = np.float32([[1, 2, 3, 4, 0.5, 1]]), np.empty((0, 6), np.float32)
    found = task_of(spec(None, "yolo-v8")).collect([one, none, np.vstack([one, one]), none], np.ones((4, 2)))
    assert (found.cases, found.case.tolist(), found.label.tolist()) == (4, [0, 2, 2], [1, 1, 1])
    assert (found.score.dtype, found.box[0].tolist()) == (np.float64, [1, 2, 3, 4])
    assert task_of(spec(None, "yolo-v8")).collect([], np.ones((0, 2))).cases == 0
    assert task_of(spec()).collect([np.ones(3) / 3] * 2, np.ones((2, 2))).values.shape == (2, 3)
