"""Whether a rule fits the rest of its plan."""

from visado.errors import some
from visado.plan.rule_spec import Rule
from visado.plan.schema import Plan
from visado.plan.validate import require_known
from visado.tasks.registry import task_of


def check_rule(rule: Rule, plan: Plan) -> None:
    task = task_of(plan.model)
    if rule.calibrate:
        require_known("dataset", rule.calibrate.on, plan.datasets)
        task.validate_screened(rule.calibrate.on, plan.datasets[rule.calibrate.on])
    if isinstance(rule.tau, dict):
        for name in rule.tau:
            if name in plan.model.ignore:
                raise ValueError(f"tau names {name!r}, which is in `ignore`; remove it from one of them")
            require_known("class", name, task.rule_classes)
        if omitted := [name for name in task.rule_classes if name not in rule.tau]:
            raise ValueError(f"tau omits {some(omitted)}; give each a threshold or list it in `ignore`")
    task.validate_rule(rule)
