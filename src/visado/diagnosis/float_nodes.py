"""Which nodes of a quantised graph do the harm, and the fewest to leave in float."""

import json
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np

from visado.diagnosis.hybrids import Hybrids, Tensors
from visado.diagnosis.keeping import Keep, keeping
from visado.diagnosis.search import TO_PROVE, Search
from visado.diagnosis.trials import Trials
from visado.evidence.records import Cause
from visado.evidence.runner import Runner
from visado.exhibits import display
from visado.exhibits.parts import Chart, Series
from visado.inference.passes import Source
from visado.models.pipeline import Model
from visado.models.runtimes import RawOutputs
from visado.tasks.outputs import Outputs
from visado.verdict.statuses import or_else

TO_RANK = 16
TO_CHOOSE_NODES = 48
ATTEMPTS = 3  # Each is proved on images of its own.
USUAL_FLIP_RATE = 0.02  # Where the gate sets none.
MOST_TO_PRUNE = 32
LEAST_EXPLAINED = 0.5  # Of the candidate's harm, by the hybrid with every node quantised.
NODES_LISTED = 20
FIX = (
    "Quantise it again with the same settings and calibration images, and add the nodes under "
    "nodes_to_exclude to any that quantize_static already leaves in float. "
    "Then judge the new file: a sample proves no limit."
)


class Witnesses:
    """Images that are fed to hybrids, and judged against the reference."""

    def __init__(self, runner: Runner, model: Model, trials: Trials) -> None:
        self.trials, self._model = trials, model
        self.feeds: list[Tensors] = []
        self._framings = []
        self._keeps: list[Keep] = []
        keeper, cases = keeping(runner, trials), trials.cases.tolist()
        for case, pixels in zip(cases, runner.pixels(trials.gate.dataset, cases), strict=True):
            self._keeps.append(keeper(case, pixels))
            resized, framing = model.fit(pixels)
            self.feeds.append(model.feeds(model.tensor(resized)))
            self._framings.append(framing)
        self.as_shipped = runner.store.outputs(Source(trials.gate.dataset)).of(trials.cases)

    def outputs(self, hybrids: Hybrids, quantised: Collection[str]) -> Outputs:
        return self.decoded(hybrids.run(quantised, self.feeds, hybrids.outputs))

    def decoded(self, raws: list[Tensors]) -> Outputs:
        model = self._model
        answers = [RawOutputs(list(raw.values()), list(raw)) for raw in raws]
        if (batch := model.port.shape[0] or 1) > 1:  # It was filled up with copies.
            answers = [answer.part(slice(1), batch) for answer in answers]
        decoded = map(model.decode, answers, self._framings)
        results = [keep(model, result) for keep, result in zip(self._keeps, decoded, strict=True)]
        outputs = model.task.collect(results, np.array([each.original_size for each in self._framings]))
        return outputs.renamed(model.spec.classes, self.trials.task.spec.classes)

    def flips(self, outputs: Outputs) -> int:
        return int(self.trials.flips(outputs).sum())

    def harm(self, outputs: Outputs) -> float:
        return float(self.trials.errors(outputs).mean())

    def is_restored(self, outputs: Outputs) -> bool:
        """A few images hold too few close calls to show a flip rate, so the scores must agree as well."""
        gate, differences = self.trials.gate, self.trials.errors(outputs)
        rate = or_else(gate.ceiling("flip_rate"), USUAL_FLIP_RATE)
        if self.flips(outputs) > rate * len(differences):
            return False
        if (most := gate.ceiling("max_score_diff")) is not None:
            return bool(differences.max() <= most)
        return bool(differences.mean() <= max(rate, USUAL_FLIP_RATE))


def nodes_to_exclude(runner: Runner, model: Model, search: Search, hybrids: Hybrids) -> Cause | None:
    """None unless the set is proved on images that had no part in choosing it."""

    def sample(cases: np.ndarray) -> Witnesses:
        return Witnesses(runner, model, search.sample(cases))

    order, used = search.order, min(TO_CHOOSE_NODES, len(search.order) // 2)
    ranking = sample(order[: min(TO_RANK, used)])
    whole = ranking.harm(ranking.outputs(hybrids, hybrids.units))
    if whole < LEAST_EXPLAINED * ranking.harm(ranking.as_shipped):
        return None  # Something else is wrong with the file, and nodes in float would not mend that.
    harms = _harms_alone(runner, hybrids, ranking)
    ranked = sorted(harms, key=lambda name: -harms[name][0])
    choosing, kept = sample(order[:used]), list[str]()
    for start in range(used, len(order), TO_PROVE)[:ATTEMPTS]:
        kept += _fewest(hybrids, [name for name in ranked if name not in kept], choosing)
        if not 0 < len(kept) < len(ranked):
            return None
        proving = sample(order[start : start + TO_PROVE])
        outputs = proving.outputs(hybrids, set(ranked).difference(kept))
        if proving.is_restored(outputs) and not proving.is_restored(proving.as_shipped):
            return _cause(hybrids, harms, kept, len(ranking.feeds), proving, outputs)
        choosing = proving
    return None


def _harms_alone(runner: Runner, hybrids: Hybrids, sample: Witnesses) -> dict[str, tuple[float, int]]:
    """The mean score difference and the flips with each node alone quantised.

    The float tensors are carried along the graph, so each trial runs only what follows its node.
    """
    steps = sorted((hybrids.start(name), name) for name in hybrids.units)

    def trials() -> Iterator[Callable[[], list[Tensors]]]:
        given = sample.feeds
        for at in runner.counted("quantised nodes", range(len(steps))):
            given = hybrids.run((), given, hybrids.alive(steps[at][0]))
            yield hybrids.prepared([steps[at][1]], given, hybrids.outputs)
        yield list  # So that the last has one after it too.

    harms = {}
    for (_, name), (trial, _next) in zip(steps, pairwise(trials()), strict=True):
        outputs = sample.decoded(trial())
        harms[name] = sample.harm(outputs), sample.flips(outputs)
    return {name: harms[name] for name in hybrids.units}


def _fewest(hybrids: Hybrids, ranked: list[str], sample: Witnesses) -> list[str]:
    """The shortest run of the worst nodes that restores the sample, less each that it can do without."""

    @lru_cache(3)
    def prepared(*kept: str) -> Callable[[], list[Tensors]]:
        return hybrids.prepared(set(ranked).difference(kept), sample.feeds, hybrids.outputs)

    @cache
    def restores(*kept: str) -> bool:
        return sample.is_restored(sample.decoded(prepared(*kept)()))

    enough = 1
    while enough < len(ranked) and not restores(*ranked[:enough]):
        enough *= 2
    counts = range(min(enough, len(ranked)))
    kept = ranked[: bisect_left(counts, True, enough // 2, key=lambda count: restores(*ranked[:count]))]
    for at in reversed(range(len(kept))) if len(kept) <= MOST_TO_PRUNE else ():
        if at:  # Most nodes are needed, so this is usually the next trial.
            prepared(*kept[: at - 1], *kept[at:])
        if restores(*kept[:at], *kept[at + 1 :]):
            del kept[at]
    return kept


def _cause(
    hybrids: Hybrids,
    harms: dict[str, tuple[float, int]],
    kept: list[str],
    ranked_on: int,
    proving: Witnesses,
    restored: Outputs,
) -> Cause:
    names, before = list(harms), proving.as_shipped
    rows = [
        {
            "node": name,
            "operator": hybrids.units[name].operator,
            "position": names.index(name) + 1,
            "score difference": harms[name][0],
            "flips": harms[name][1],
            "leave in float": name in kept,
        }
        for name in sorted(harms, key=lambda name: -harms[name][0])[:NODES_LISTED]
    ]

    def series(title: str, shown: list[str], style: str) -> Series:
        x, y = [names.index(name) + 1 for name in shown], [harms[name][0] for name in shown]
        return Series.model_validate({"name": title, "x": x, "y": y, "style": style})

    worst = rows[0]["node"]
    return Cause(
        gate=proving.trials.gate.name,
        cause=f"the harm comes from quantising {len(kept)} of its {len(names)} quantised nodes, and the "
        f"worst alone is {worst}.",
        shown_by=f"With them in float, on {len(proving.feeds)} images that had no part in choosing them, "
        f"flips go from {proving.flips(before)} to {proving.flips(restored)}, and the mean score difference "
        f"from {proving.harm(before):.2g} to {proving.harm(restored):.2g}.",
        fix=FIX,
        python="nodes_to_exclude = "
        + json.dumps([x for x in names if x in kept], indent=4, ensure_ascii=False),
        table=display.records_table(
            "The nodes that do most harm alone", rows, f"Each was quantised alone, on {ranked_on} images."
        ),
        chart=Chart(
            title="Error along the graph",
            alt=f"The mean score difference with each node alone quantised. It is highest at {worst}.",
            x_label="quantised node, in running order",
            y_label="mean score difference",
            series=[series("quantised alone", names, "line"), series("leave in float", kept, "points")],
        ),
    )
