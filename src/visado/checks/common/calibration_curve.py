"""Whether a probability means what it says: how many of the cases that get it are positive."""

from collections.abc import Mapping

import numpy as np

from visado.exhibits.display import MOST_CURVES
from visado.exhibits.numbers import number
from visado.exhibits.parts import Chart, Series
from visado.stats.flag_metrics import BRIER, Flags
from visado.stats.proportions import proportion

CURVE_BINS = 10


def calibration_curve(screenings: Mapping[str, Flags]) -> Chart:
    briers = {name: BRIER.estimate(own).value for name, own in screenings.items()}
    drawn = sorted(briers, key=lambda name: -np.nan_to_num(briers[name]))[:MOST_CURVES]
    scores = ", ".join(f"{number(briers[name])}{name and f' for {name}'}" for name in drawn)
    return Chart(
        title="Calibration",
        alt=f"The share of positives against the model's probability, in {CURVE_BINS} bins of equal width. "
        f"The Brier score is {scores}.",
        x_label="probability",
        y_label="share of positives",
        series=[_calibration(name or "model", screenings[name]) for name in drawn],
        unit_square=True,
        diagonal=True,
    )


def _calibration(name: str, own: Flags) -> Series:
    level = np.searchsorted(np.arange(1, CURVE_BINS) / CURVE_BINS, own.score)
    bins = [level == at for at in np.unique(level)]
    shares = np.reshape([proportion(own.truth[x], own.sampling.select(x)) for x in bins], (-1, 3))
    share, low, high = shares.T.tolist()
    return Series(
        name=name, x=[own.score[x].mean() for x in bins], y=share, low=low, high=high, style="marked"
    )
