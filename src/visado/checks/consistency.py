"""What the tables of a plan require of each other."""

from visado.checks.check import Check, checks_of
from visado.checks.common.rule_keys import check_rule
from visado.datasets.spelling import fold_header
from visado.errors import PlanError, some
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec, Reference
from visado.plan.schema import Plan
from visado.plan.sides import figure_name
from visado.plan.validate import located, require_known
from visado.tasks.registry import refuse_foreign_keys, task_of


def validate(plan: Plan) -> Plan:
    with located("model"):
        _check_model(plan.model)
        _check_run_keys(plan)
    for name, reference in plan.references.items():
        with located(f"references.{name}"):
            _check_reference(reference, plan)
    for name, dataset in plan.datasets.items():
        with located(f"datasets.{name}"):
            _check_dataset(dataset, plan.model)
    for name, rule in plan.rules.items():
        with located(f"rules.{name}"):
            check_rule(rule, plan)
            if rule.calibrate:
                _require_outputs(rule.calibrate.on, plan)
    for name, gate in checks_of(plan).items():
        with located(f"gates.{name}"):
            _check_gate(gate, plan)
    for name, dataset in plan.datasets.items():
        if dataset.leave_out_ungradable and not _limits_coverage(name, plan):
            raise PlanError(
                f"datasets.{name}: `leave_out_ungradable` needs a limit on how many are left out; "
                "give a metrics gate on it a floor above 0, such as min = { coverage = 0.9 }"
            )
    for name in plan.datasets:
        with located(f"datasets.{name}"):
            _check_people(name, plan)
    if not any(gate.limited for gate in plan.gates.values()):
        raise PlanError("no gate sets a limit, so nothing could fail; add `min` or `max` to a [gates.NAME]")
    return plan


def _check_model(model: ModelSpec) -> None:
    if model.path is not None and model.output is None:
        raise ValueError("`output` is required, since the file's metadata does not give its layout")
    if model.path is not None and model.preprocess is None:
        raise ValueError("`preprocess.resize` is required: stretch, letterbox or center-crop")
    refuse_foreign_keys(model)
    task = task_of(model)
    if model.output not in (None, *task.layouts):
        raise ValueError(f"the `output` of a {task.noun} is one of {some(task.layouts, 20)}")
    if task.needs_classes and not model.classes:
        why = "no metadata names them" if model.path else "there is no `path` to a model file that names them"
        raise ValueError(f"`classes` is required, since {why}")
    task.validate()
    for name in model.ignore:
        require_known("class", name, model.classes)


def _check_run_keys(plan: Plan) -> None:
    """A reference inherits the keys of [model], so one with a file has a use for them."""
    if not any(spec.path for spec in (plan.model, *plan.references.values())):
        given = [
            key for key in ("fields", "strides", "inputs", "provider_options") if getattr(plan.model, key)
        ]
        for key in (*plan.model.code, *given):
            raise ValueError(f"`{key}` is for running a model, and none has a `path`; remove it")


def _check_reference(reference: Reference, plan: Plan) -> None:
    if (
        sum(source is not None for source in (reference.path, reference.predictions, reference.decisions))
        != 1
    ):
        raise ValueError("give either `path` or `predictions`, or a reader's `decisions`")
    if reference.rule is not None:
        if reference.decisions is not None:
            raise ValueError("no rule applies to a reader's `decisions`; remove `rule`")
        require_known("rule", reference.rule, plan.rules)
    if reference.abstain != plan.model.abstain:
        raise ValueError("both models must abstain by the same class; give `abstain` under [model] only")
    _check_model(reference)
    if (own := task_of(reference).noun) != (other := task_of(plan.model).noun):
        raise ValueError(f"a {' and a '.join(sorted([own, other]))} cannot be compared")
    if differing := (set(reference.classes) ^ set(plan.model.classes)) - set(plan.model.ignore):
        raise ValueError(
            f"classes match by name, and only one of the two models has {some(sorted(differing))}"
        )
    if reference.grades != plan.model.grades:
        raise ValueError("two models' grades have one order; give `grades` under [model] only")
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
    if dataset.masks is not None and task_of(model).truth_key != "masks":
        raise ValueError('`masks` are the truth of a segmenter; set task = "segmentation" under [model]')
    task_of(model).validate_sides(dataset)
    task_of(model).validate_dataset(dataset)


def _check_people(name: str, plan: Plan) -> None:
    dataset, gates = plan.datasets[name], [gate for gate in checks_of(plan).values() if gate.dataset == name]
    if {fold_header(key or "") for key in (dataset.id, dataset.group)} & set(
        map(fold_header, dataset.subgroups)
    ):
        raise ValueError("`subgroups` would print ids in the report; name other columns, such as a site")
    used = {
        fold_header(column)
        for own in (dataset.subgroups, *(gate.columns() for gate in gates))
        for column in own
    }
    if unused := [column for column in dataset.bands if fold_header(column) not in used]:
        raise ValueError(
            f"`bands` splits {some(unused)}, which neither `subgroups` nor any gate's `by` names"
        )
    if dataset.graders and not any(gate.check == "data" for gate in gates):
        raise ValueError('`graders` need a gate with check = "data", which measures their agreement')


def _limits_coverage(name: str, plan: Plan) -> bool:
    own = (gate for gate in plan.gates.values() if (gate.dataset, gate.check) == (name, "metrics"))
    return any((gate.floor("coverage") or 0) > 0 for gate in own)


def _require_outputs(name: str, plan: Plan) -> None:
    dataset = plan.datasets[name]
    if dataset.predictions is None and (dataset.images is None or plan.model.path is None):
        raise ValueError(f"datasets.{name} needs `predictions`, or `images` and a `path` under [model]")


def _check_gate(gate: Check, plan: Plan) -> None:
    if gate.dataset:
        require_known("dataset", gate.dataset, plan.datasets)
    if gate.rule is not None:
        require_known("rule", gate.rule, plan.rules)
    if gate.report_only == bool(gate.limited):
        raise ValueError("give either limits (`min`, `max`) or report_only = true")
    for figure in gate.limited:
        if figure not in gate.figures(plan):
            raise ValueError(gate.why_not(figure, plan))
    for figure, part, limit, _ in gate.each_limit():
        if abs(limit) > 1 and gate.is_fraction(figure, plan):
            raise ValueError(f"{figure} is at most 1, so {limit:g} is no limit; write 2% as 0.02")
        floor, ceiling = gate.floor(figure, part), gate.ceiling(figure, part)
        if floor is not None and ceiling is not None and floor > ceiling:
            raise ValueError(f"the `min` of {figure_name(figure, part)} is above its `max`")
    gate.validate_in(plan)
    gate.refuse_unused_keys(plan)
    if gate.needs_outputs:
        _require_outputs(gate.dataset, plan)
