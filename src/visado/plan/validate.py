"""Checks across the tables of a plan. Helpers raise ValueError; `located` adds the table's name."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from visado.errors import PlanError, some, unknown
from visado.plan.gate import Gate
from visado.plan.schema import Dataset, ModelSpec, Plan, Reference, Rule


@contextmanager
def located(table: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise PlanError(f"{table}: {error}") from None


def require_known(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise ValueError(unknown(kind, name, known))


def require_binary(plan: Plan, dataset: str) -> None:
    if not plan.datasets[dataset].is_binary:
        raise ValueError(f"datasets.{dataset} needs `positive` and `negative`, the labels to flag and not to")


def require_model(plan: Plan) -> None:
    if plan.model.path is None:
        raise ValueError("this check needs the model file; give `path` under [model]")


def require_images(plan: Plan, dataset: str) -> None:
    if not dataset or plan.datasets[dataset].images is None:
        lacking = f", and datasets.{dataset} has none" if dataset else ""
        raise ValueError(f"this check needs a `dataset` that has `images`{lacking}")


def validate(plan: Plan) -> None:
    with located("model"):
        _check_model(plan.model)
    for name, reference in plan.references.items():
        with located(f"references.{name}"):
            _check_reference(reference, plan)
    for name, dataset in plan.datasets.items():
        with located(f"datasets.{name}"):
            _check_dataset(dataset, plan.model)
    for name, rule in plan.rules.items():
        with located(f"rules.{name}"):
            check_rule(rule, plan)
    for name, gate in plan.gates.items():
        with located(f"gates.{name}"):
            _check_gate(gate, plan)
    if not any(gate.limited for gate in plan.gates.values()):
        raise PlanError("no gate sets a limit, so nothing could fail; add `min` or `max` to a [gates.NAME]")


def check_rule(rule: Rule, plan: Plan) -> None:
    model = plan.model
    if rule.calibrate:
        require_known("dataset", rule.calibrate.on, plan.datasets)
        require_binary(plan, rule.calibrate.on)
    if isinstance(rule.tau, dict):
        _check_tau_table(rule.tau, model)
    if model.is_classifier:
        if (rule.min_detections, rule.min_classes, rule.min_area) != (1, 1, 0):
            raise ValueError("a classifier has no detections to count or measure; give only a threshold")
        return
    if rule.min_classes > len(model.findings):
        raise ValueError(f"min_classes is {rule.min_classes}, but only {len(model.findings)} classes count")
    for tau in rule.tau.values() if isinstance(rule.tau, dict) else [rule.tau]:
        if tau is not None and tau < model.min_score:
            raise ValueError(
                f"tau {tau} is below min_score {model.min_score}, under which no detection is kept; "
                "raise tau or lower min_score"
            )


def _check_tau_table(tau: dict[str, float], model: ModelSpec) -> None:
    for name in tau:
        if name in model.ignore:
            raise ValueError(f"tau names {name!r}, which is in `ignore`; remove it from one of them")
        require_known("class", name, model.findings)
    if omitted := [name for name in model.findings if name not in tau]:
        raise ValueError(f"tau omits {some(omitted)}; give each a threshold or list it in `ignore`")


def _check_model(model: ModelSpec) -> None:
    if model.path is not None and model.output is None:
        raise ValueError("`output` is required, since the file's metadata does not give its layout")
    if model.path is not None and model.preprocess is None:
        raise ValueError("`preprocess.resize` is required: stretch, letterbox or center-crop")
    if not model.classes:
        why = "no metadata names them" if model.path else "there is no `path` to a model file that names them"
        raise ValueError(f"`classes` is required, since {why}")
    if len({name.strip().casefold() for name in model.classes}) < len(model.classes):
        raise ValueError("`classes` names a class twice")
    if model.is_classifier and (model.ignore or len(model.classes) < 2):
        raise ValueError("a classifier has two classes or more, and no `ignore`")
    for name in model.ignore:
        require_known("class", name, model.classes)
    if not model.findings:
        raise ValueError("`ignore` lists every class, so no image could be positive")


def _check_reference(reference: Reference, plan: Plan) -> None:
    if (reference.path is None) == (reference.predictions is None):
        raise ValueError("give either `path` or `predictions`")
    _check_model(reference)
    if reference.is_classifier != plan.model.is_classifier:
        raise ValueError("a classifier and a detector cannot be compared")
    if differing := (set(reference.classes) ^ set(plan.model.classes)) - set(plan.model.ignore):
        raise ValueError(
            f"classes match by name, and only one of the two models has {some(sorted(differing))}"
        )
    if isinstance(reference.predictions, dict):
        for name in reference.predictions:
            require_known("dataset", name, plan.datasets)


def _check_dataset(dataset: Dataset, model: ModelSpec) -> None:
    if dataset.role != "training":
        if dataset.predictions is None and model.path is None:
            raise ValueError("give `predictions`, or `path` under [model]")
        if dataset.predictions is not None and model.path is not None:
            raise ValueError(
                "stored `predictions` say nothing about the file under [model]; remove one of the two"
            )
    known = {name.strip().casefold() for name in model.classes} | set(map(str, range(len(model.classes))))
    for label in dataset.positive if model.is_classifier else ():
        if label.strip().casefold() not in known:
            require_known("class", label, model.classes)


def _check_gate(gate: Gate, plan: Plan) -> None:
    if gate.dataset:
        require_known("dataset", gate.dataset, plan.datasets)
    if gate.rule is not None:
        require_known("rule", gate.rule, plan.rules)
    if gate.report_only == bool(gate.limited):
        raise ValueError("give either limits (`min`, `max`) or report_only = true")
    for figure in gate.limited:
        if figure not in gate.figures(plan):
            raise ValueError(gate.why_not(figure, plan))
    for figure, limit in [*gate.min.items(), *gate.max.items()]:
        if abs(limit) > 1 and gate.is_fraction(figure):
            raise ValueError(f"{figure} is at most 1, so {limit:g} is no limit; write 2% as 0.02")
        if gate.min.get(figure, limit) > gate.max.get(figure, limit):
            raise ValueError(f"the `min` of {figure} is above its `max`")
    gate.validate_in(plan)
