"""What a model's abstentions do to its figures."""

from typing import Any

import numpy as np

from visado.exhibits import display
from visado.exhibits.parts import Exhibits
from visado.stats.proportions import PROPORTION_METHOD, proportion
from visado.tasks.question import Answers, Question

ABSTENTION_RATE = "abstention_rate"
HELD_TO_WORST = "Limits are held to the worst case, in which every abstention is a wrong answer."


def add_abstentions(
    exhibits: Exhibits, question: Question, given: Answers[Any], units: np.ndarray, prevalence: float | None
) -> None:
    if given.abstained is None:
        return
    abstained, noun = given.abstained[units], given.material.dataset.unit + "s"
    rate = display.cell(proportion(abstained, given.material.sampling.select(units)))
    rows: list[dict[str, Any]] = [{"figure": ABSTENTION_RATE, "worst case": rate}]
    views = {"worst case": units, "answered only": units & ~given.abstained}
    samples = {view: given.sample(own, prevalence) for view, own in views.items() if own.any()}
    for name in question.usual:
        cells = {view: display.cell(question.metrics[name].estimate(own)) for view, own in samples.items()}
        rows.append({"figure": name} | cells)
    exhibits.answer += f" It abstains on {abstained.sum()} of {len(abstained)} {noun}, which count as wrong."
    exhibits.tables.append(display.records_table("Abstentions", rows, HELD_TO_WORST))
    exhibits.methods.append(f"Bounds of {ABSTENTION_RATE}: {PROPORTION_METHOD}.")
