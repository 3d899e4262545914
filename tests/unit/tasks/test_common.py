"""What every task and every metric must do. A task without an example in task_examples fails here."""

import json
from dataclasses import replace
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

from visado.datasets.cohort import build_cohort
from visado.errors import ModelError
from visado.exhibits.parts import Exhibits
from visado.images.placement import Framing, Placement
from visado.stats.estimate import Sampling
from visado.tasks.question import Material
from visado.tasks.registry import TASKS, task_of

IMAGES = 60
FRAMING = Framing((32, 32), (32, 32), Placement(32, 32), (0, 0, 32, 32))
QUESTIONS = [(task, question) for task in TASKS for question in task.questions]
METRICS = [(task, question, metric) for task, question in QUESTIONS for metric in question.metrics.values()]

each_task = pytest.mark.parametrize("kind", TASKS, ids=lambda task: task.name)
each_question = pytest.mark.parametrize(
    ("kind", "question"), QUESTIONS, ids=[f"{task.name}-{question.usual[0]}" for task, question in QUESTIONS]
)
each_metric = pytest.mark.parametrize(
    ("kind", "question", "metric"), METRICS, ids=[f"{task.name}-{metric.name}" for task, _, metric in METRICS]
)


def example(kind):
    """Its `SPEC`, `DATASET`, `cases(images)`, and `raw(case, right)`: a synthetic model's output.

    A task with a tallier also has `tally(case, result)`, beside the truth and the right result.
    """
    return import_module(f"task_examples.{kind.name.replace('-', '_')}")


def outputs_of(kind, wrong_every):
    kit, task = example(kind), task_of(example(kind).SPEC)
    is_right = [not wrong_every or case % wrong_every for case in range(IMAGES)]
    framing = getattr(kit, "FRAMING", FRAMING)
    results = [task.decode(kit.raw(case, bool(right)), framing, list) for case, right in enumerate(is_right)]
    if hasattr(kit, "tally"):
        results = [kit.tally(case, result) for case, result in enumerate(results)]
    return task.collect(results, np.full((IMAGES, 2), framing.input_size))


def answers_of(kind, question, wrong_every):
    kit = example(kind)
    cases = kit.cases(IMAGES)
    cohort = build_cohort(cases, np.arange(IMAGES), None, by_group=False)
    sampling, outputs = Sampling(clusters=cohort.clusters), outputs_of(kind, wrong_every)
    return question.answers(Material("synthetic", kit.DATASET, kit.SPEC, cases, cohort, sampling, outputs))


def sample_of(kind, question, wrong_every):
    return answers_of(kind, question, wrong_every).sample(np.ones(IMAGES, bool))


def class_of(metric, sample):
    return sample.classes[-1] if metric.per_class else None


def same(one, other):
    return all(np.array_equal(a, b) for a, b in zip(one.content(), other.content(), strict=True))


@each_task
def test_its_keys_name_it(kind):
    task = task_of(example(kind).SPEC)
    task.validate()
    assert type(task) is kind and task.spec.output in kind.layouts
    assert isinstance(outputs_of(kind, 0), kind.outputs)


@each_task
@pytest.mark.parametrize("broken", [np.nan, np.inf])
def test_an_output_that_is_not_finite_is_refused(kind, broken):
    raw = {name: np.full_like(values, broken) for name, values in example(kind).raw(1, True).items()}
    with pytest.raises(ModelError, match="NaN or infinity"):
        task_of(example(kind).SPEC).decode(raw, FRAMING, list)


@each_task
def test_its_outputs_come_back_from_an_archive(kind):
    tables = {}

    def write(stem, columns):
        tables[stem] = pd.DataFrame(dict(columns))
        return stem

    outputs = outputs_of(kind, 7)
    assert same(kind.outputs.load(json.loads(json.dumps(outputs.save(write))), tables.__getitem__), outputs)


@each_task
def test_its_outputs_keep_their_cases_and_classes(kind):
    outputs, classes = outputs_of(kind, 7), example(kind).SPEC.classes
    chosen = np.arange(1, IMAGES, 3)
    assert np.array_equal(outputs.of(chosen).top_scores(), outputs.top_scores()[chosen])
    assert same(outputs.renamed(classes, classes[::-1]).renamed(classes[::-1], classes), outputs)
    assert set(outputs.joined(pd.DataFrame({"id": range(IMAGES)}), classes)["id"]) == set(range(IMAGES))


@each_task
def test_two_outputs_differ_on_the_images_where_they_do(kind):
    task = task_of(example(kind).SPEC)
    differences = task.differences(outputs_of(kind, 0), outputs_of(kind, 7), task.spec)
    assert np.flatnonzero(differences).tolist() == list(range(0, IMAGES, 7))


@each_question
def test_answers_know_their_errors_and_can_be_shown(kind, question):
    perfect, flawed = answers_of(kind, question, 0), answers_of(kind, question, 7)
    assert perfect.errors().sum() == pytest.approx(0, abs=1e-3) and flawed.errors().sum() > 0.5
    shown = flawed.exhibits(flawed.sample(np.ones(IMAGES, bool)), "held-out", list(map(str, range(IMAGES))))
    assert shown.answer and Exhibits.model_validate_json(shown.model_dump_json()).tables
    assert set(question.usual) <= set(question.metrics)


@each_metric
def test_a_metric_keeps_to_its_range_and_direction(kind, question, metric):
    samples = [sample_of(kind, question, wrong_every) for wrong_every in (0, 7)]
    perfect, flawed = (metric.estimate(sample, class_of(metric, sample)) for sample in samples)
    lowest, highest = metric.bounds
    assert lowest <= flawed.low <= flawed.value <= flawed.high <= highest
    assert not (perfect.value < flawed.value if metric.higher_is_better else perfect.value > flawed.value)
    assert perfect.low != perfect.high, "a sample without errors proves no perfect model"
    at = samples[1].position(class_of(metric, samples[1]))
    assert metric.label and samples[1].detail(metric.name, at) and samples[1].support(metric.name, at).cases


@each_metric
def test_a_metric_is_seeded_and_wider_with_more_confidence(kind, question, metric):
    sample = sample_of(kind, question, 7)
    name, surer = class_of(metric, sample), replace(sample.sampling, confidence=0.999)
    usual, wide = metric.estimate(sample, name), metric.estimate(replace(sample, sampling=surer), name)
    assert metric.estimate(sample_of(kind, question, 7), name) == usual
    assert wide.low <= usual.low and usual.high <= wide.high and wide != usual


@pytest.mark.parametrize(
    ("kind", "question", "metric"),
    [pytest.param(*each, id=f"{each[0].name}-{each[2].name}") for each in METRICS if each[2].drops],
)
def test_a_drop_is_what_the_candidate_loses(kind, question, metric):
    good, bad = answers_of(kind, question, 11), answers_of(kind, question, 4)
    reference, candidate = bad.paired(good, np.ones(IMAGES, bool))
    name, sign = class_of(metric, candidate), 1 if metric.higher_is_better else -1
    lost = sign * (metric.estimate(reference, name).value - metric.estimate(candidate, name).value)
    drop = metric.drop(reference, candidate, name)
    assert drop.value == pytest.approx(lost) and drop.low <= drop.value <= drop.high
