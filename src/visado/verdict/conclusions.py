"""One plain answer for each experiment."""

from collections.abc import Mapping, Sequence

from visado.errors import some
from visado.evidence.figure_labels import label_of
from visado.evidence.records import Experiment, Result, Status, Term
from visado.verdict.statuses import worst_status

YES_OR_NO = ("Is ", "Are ", "Do ", "Does ", "Can ")  # A check asks so that a pass means yes.
MOST_MISSES_NAMED = 4
SAYS: dict[Status, tuple[str, str]] = {
    "FAIL": ("No. ", "Outside the limit"),
    "INCONCLUSIVE": ("", "Not proven"),
    "INCOMPLETE": ("", "Not measured"),
}


def conclusion(experiment: Experiment, results: Sequence[Result], terms: Mapping[str, Term]) -> str:
    """Empty where there is no limit to answer by, and the findings are the answer."""
    own = [result for result in results if result.gate == experiment.gate]
    if not own:
        return experiment.conclusion
    status, is_closed = worst_status([r.status for r in own]), experiment.question.startswith(YES_OR_NO)
    if status == "PASS":
        limits = {1: "its limit", 2: "both its limits"}.get(len(own), f"all {len(own):,} of its limits")
        said = f"{'Yes. ' * is_closed}It meets {limits}."
    else:
        missed = [label_of(result, terms) for result in own if result.status == status]
        no, why = SAYS[status]
        said = f"{no * is_closed}{why}: {some(missed, MOST_MISSES_NAMED)}."
    return f"{experiment.conclusion} {said}".strip()
