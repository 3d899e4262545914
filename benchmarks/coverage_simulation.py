"""Measure how often the intervals hold the truth, and how often they pass a model that misses its limit.

Every study is drawn from a synthetic population whose true figures are known exactly. The limit sits on
the true figure, the hardest case of a model just short of it, so every pass is a false one.
Exits 1 if a false-pass rate exceeds 2.5% by more than simulation error.
"""

import argparse
import math
import sys

import numpy as np
from scipy import special, stats

from visado.stats import binary, multiclass, probabilities, proportions, ranking
from visado.stats.estimate import Sampling, tail

SETTINGS = [(100, False), (100, True), (2000, False), (2000, True)]  # cases, and whether eyes come in pairs
CORRELATION = 0.7  # between a patient's two eyes
TARGET = tail(Sampling().confidence)

PREVALENCE, SENSITIVITY, SPECIFICITY = 0.5, 0.95, 0.90
LOST, GAINED = 0.03, 0.10  # the candidate spoils 3% of right decisions and mends 10% of wrong ones
SEPARATION, UNSEEN = 3.0, 0.03  # positives score 3 SD higher, but the detector is blind to 3% of them
CONFUSION = np.array([[480, 15, 5], [15, 270, 15], [4, 6, 140]]) / 950
# The true class's logit, twice what a calibrated model would give: rare errors carry nearly all the loss.
LOGIT = stats.norm(16, 8)
TRUE_LOSS = LOGIT.expect(lambda logit: np.logaddexp(0, -logit))


def uniforms(random, cases, paired, columns):
    """The chance behind each case. A second eye repeats the first with probability CORRELATION."""
    chance = random.random_sample((cases, columns))
    if paired:
        repeated = 2 * np.flatnonzero(random.random_sample(cases // 2) < CORRELATION)
        chance[repeated + 1] = chance[repeated]
    return chance.T


def screening_values(sensitivity, specificity):
    positive, negative = PREVALENCE, 1 - PREVALENCE
    tp, tn = positive * sensitivity, negative * specificity
    return binary.values(binary.Counts(tp, negative - tn, positive - tp, tn))


def screening(chance, sampling):
    """Yield (figure, estimate, true value, whether the limit is a floor) for one study."""
    truth = chance[0] < PREVALENCE
    right = chance[1] < np.where(truth, SENSITIVITY, SPECIFICITY)
    true = screening_values(SENSITIVITY, SPECIFICITY)
    found = binary.estimates(truth, truth == right, sampling)
    for name in ("sensitivity", "specificity", "f1", "mcc"):
        yield name, found[name], true[name], True

    still_right = np.where(right, chance[2] >= LOST, chance[2] < GAINED)
    after = screening_values(
        *(rate * (1 - LOST) + (1 - rate) * GAINED for rate in (SENSITIVITY, SPECIFICITY))
    )
    found = binary.drops(truth, truth == right, truth == still_right, sampling)
    for name in ("sensitivity", "mcc"):
        yield f"{name}_drop", found[name], true[name] - after[name], False

    # The same data with the patients ignored shows that the simulation can catch a bad interval.
    yield "control", proportions.proportion(right[~truth], Sampling()), SPECIFICITY, True


def scoring(chance, sampling):
    truth = chance[0] < PREVALENCE
    scores = special.ndtri(chance[1]) + SEPARATION * (truth & (chance[2] >= UNSEEN))
    true = (1 - UNSEEN) * special.ndtr(SEPARATION / math.sqrt(2)) + UNSEEN / 2
    yield "auc", ranking.auc(truth, scores, sampling), true, True

    blinder = special.ndtri(chance[1]) + SEPARATION * (truth & (chance[2] >= 2 * UNSEEN))
    drop, _ = ranking.auc_difference(truth, scores, blinder, sampling)
    yield "auc_drop", drop, UNSEEN * (special.ndtr(SEPARATION / math.sqrt(2)) - 0.5), False


def overconfident(chance, sampling):
    logit = LOGIT.ppf(chance[0])
    stated = special.expit(np.column_stack([logit, -logit]))
    found = probabilities.cross_entropy(np.zeros(len(stated), dtype=int), stated, sampling)
    yield "cross_entropy", found, TRUE_LOSS, False


def classifying(chance, sampling):
    classes = len(CONFUSION)
    truth, predicted = np.divmod(np.searchsorted(CONFUSION.cumsum()[:-1], chance[0]), classes)
    found = multiclass.estimates(truth, np.eye(classes)[predicted], sampling)
    yield "macro_f1", found["macro_f1", None], multiclass.values(CONFUSION)["macro_f1", None], True


def simulate(cases, paired, studies, seed):
    """Each figure's coverage and false-pass rate."""
    random = np.random.RandomState([seed, cases, paired])
    outcomes = {}
    for study in range(studies):
        sampling = Sampling(seed=study, clusters=np.arange(cases) // 2 if paired else None)
        for experiment in (screening, scoring, classifying, overconfident):
            for name, found, true, floor in experiment(uniforms(random, cases, paired, 3), sampling):
                # Two models that never differ in a study are left to the gate on the flip rate.
                passed = found.low < found.high and (found.low >= true if floor else found.high <= true)
                outcomes.setdefault(name, []).append((found.low <= true <= found.high, passed))
    return {name: np.mean(rows, axis=0) for name, rows in outcomes.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000, help="simulated studies for each column")
    parser.add_argument("--seed", type=int, default=42)
    options = parser.parse_args()
    columns = [simulate(cases, paired, options.studies, options.seed) for cases, paired in SETTINGS]

    print("Coverage / false passes, in percent\n")
    titles = [f"{cases:,} {'paired eyes' if paired else 'independent'}" for cases, paired in SETTINGS]
    print("| Figure | " + " | ".join(titles) + " |\n" + "|---" * (len(titles) + 1) + "|")
    figures = [name for name in columns[0] if name != "control"]
    for name in [*figures, "control"]:
        cells = [f"{100 * column[name][0]:.1f} / {100 * column[name][1]:.1f}" for column in columns]
        print(f"| {name} | " + " | ".join(cells) + " |")

    worst = max(column[name][1] for column in columns for name in figures)
    allowed = TARGET + 2 * math.sqrt(TARGET * (1 - TARGET) / options.studies)
    print(f"\nWorst false-pass rate {worst:.2%}; the target plus two standard errors is {allowed:.2%}.")
    return int(worst > allowed)


if __name__ == "__main__":
    sys.exit(main())
