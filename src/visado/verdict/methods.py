"""How the interval of each metric in a report was made. Figures that share a method share a sentence."""

from collections.abc import Iterable

from visado.checks.check import checks_of
from visado.evidence.records import Experiment, Result
from visado.plan.schema import Plan
from visado.stats.metric import DROP


def interval_methods(plan: Plan, results: Iterable[Result], experiments: Iterable[Experiment]) -> list[str]:
    shown = [(result.gate, result.metric) for result in results if not result.exact]
    shown += [
        (part.gate, figure.metric) for part in experiments for figure in part.figures if not figure.exact
    ]
    figures_by_method: dict[str, dict[str, None]] = {}
    for gate, figure in dict.fromkeys(shown):
        metric = checks_of(plan)[gate].metric(figure, plan)
        if metric and (method := metric.drop_method if figure.endswith(DROP) else metric.method):
            figures_by_method.setdefault(method, {})[figure] = None
    said: list[str] = []
    for at, (method, figures) in enumerate(figures_by_method.items()):
        for earlier, theirs in list(figures_by_method.items())[:at]:  # One method may build on another.
            method = method.replace(earlier, f"the bounds given for {next(iter(theirs))}")
        said.append(f"Bounds of {', '.join(figures)}: {method}.")
    return said
