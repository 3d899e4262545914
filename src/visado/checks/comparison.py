"""The candidate against a reference model, on the same images."""

from collections.abc import Collection, Iterator

import numpy as np

from visado.checks.check import About, Reviewed, Slice
from visado.checks.common import paired
from visado.checks.common.paired import FLIP_RATE, PairedCheck, Pairing
from visado.errors import UndefinedError, some
from visado.evidence import views
from visado.evidence.store import Store, derived
from visado.exhibits import display
from visado.exhibits.parts import Chart, Exhibits, Figure
from visado.inference.passes import Source
from visado.plan.schema import Plan
from visado.plan.validate import require_images, require_known
from visado.stats.estimate import Sampling
from visado.stats.metric import DROP, Support, in_full
from visado.tasks.outputs import Outputs
from visado.tasks.registry import task_of

SCORE_DIFF = "max_score_diff"
CLOSE_SCORES = 0.1
OVERLAP_METHOD = (
    "Each image's boxes are paired by class and overlap. box_iou is the mean, over the images that have "
    "a pair, of their pairs' mean IoU, with the interval of a mean between 0 and 1."
)


class ComparisonCheck(PairedCheck):
    question = "Does the model decide as its reference does, and is it no worse?"
    experiments = "visado.suite.test_comparison"
    version = 2
    telling = 4

    against: str
    """The reference to compare with."""

    def figures(self, plan: Plan) -> Collection[str]:
        overlap = task_of(plan.model).overlap
        return [*super().figures(plan), SCORE_DIFF, *([overlap] if overlap else [])]

    def is_fraction(self, figure: str, plan: Plan) -> bool:
        if figure == SCORE_DIFF:
            return task_of(plan.model).scores_are_fractions
        return super().is_fraction(figure, plan)

    def heading(self, measured: Collection[str]) -> str:
        has_drops = any(figure.endswith(DROP) for figure in measured)
        return self.question if has_drops else "Does the model decide as its reference does?"

    def references(self) -> list[str]:
        return [self.against]

    def validate_in(self, plan: Plan) -> None:
        super().validate_in(plan)
        require_known("reference", self.against, plan.references)
        stored = plan.references[self.against].predictions
        needed = {self.dataset, *(rule.calibrate.on for rule in self.rules(plan) if rule.calibrate)}
        for dataset in needed:
            if stored is None:
                require_images(plan, dataset)
            elif dataset not in (stored if isinstance(stored, dict) else [self.dataset]):
                raise ValueError(f"references.{self.against} needs predictions = {{ {dataset} = FILE, ... }}")

    def reads(self, source: Source) -> bool:
        return source.sample is None and source.reference in (None, self.against)

    def both(self, store: Store, figure: str = "") -> Pairing:
        return self.pairing(store, Source(self.dataset, self.against), Source(self.dataset), figure)

    def differences(self, store: Store) -> np.ndarray:
        """The largest score difference in each image."""
        return _differences(store, self)

    def overlaps(self, store: Store) -> tuple[np.ndarray, Sampling]:
        """The mean overlap of the paired boxes in each image that has some, and how those were drawn."""
        overlaps = _overlaps(store, self)
        paired_in = np.flatnonzero(~np.isnan(overlaps))
        if not len(paired_in):
            raise UndefinedError("no box of one model pairs with a box of the other")
        images = views.material(store, Source(self.dataset), may_group=False)
        return overlaps[paired_in], images.sampling.select(paired_in)

    def about(self, store: Store, figure: str, part: Slice) -> About:
        if figure == SCORE_DIFF:
            doubt = None if store.task.compares_scores else self._one_sided(store)
            furthest = views.case_names(store, self.dataset)[self.differences(store).argmax()]
            return {"detail": f"the largest is on case {furthest}", "doubt": doubt}
        if figure == store.task.overlap:
            overlaps, names = _overlaps(store, self), views.case_names(store, self.dataset)
            images, least = int((~np.isnan(overlaps)).sum()), np.nanargmin(overlaps)
            detail = (
                f"{images} images have paired boxes; case {names[least]} is worst, at {overlaps[least]:.3f}"
            )
            return {"support": Support(images, "images with boxes"), "detail": detail}
        about = self.about_pairing(store, figure, self.both(store, figure))
        return about | ({"doubt": self._one_sided(store)} if figure == FLIP_RATE else {})

    def reviewed(self, store: Store) -> Iterator[Reviewed]:
        beyond, sources = [], (Source(self.dataset, self.against), Source(self.dataset))
        if (most := self.ceiling(SCORE_DIFF)) is not None:
            beyond.append(self.differences(store) > most)
        if (least := self.floor(store.task.overlap or "")) is not None:
            beyond.append(_overlaps(store, self) < least)
        for both in (self.both(store, figure) for figure in ("", *self.box_drops(store.plan))):
            yield Reviewed(sources, (both.before, both.after), np.any(beyond, axis=0) if beyond else None)

    def describe(self, store: Store, figures: list[Figure]) -> Exhibits:
        differences, pairing = self.differences(store), self.both(store)
        largest = differences.max()
        rows = [
            {
                "figure": in_full(f.metric),
                "class": f.slice or "",
                "value": display.cell(f),
                "basis": f.basis or "",
            }
            for f in figures
        ]
        note = "A positive drop means that the candidate is worse."
        chart = Chart(
            title="Score differences",
            alt=f"Histogram of each image's largest score difference, up to {largest:.3g}.",
            x_label="largest score difference in an image",
            y_label="share of images",
            series=[display.histogram("images", differences, np.linspace(0, max(largest, 1e-9), 21))],
        )
        return Exhibits(
            answer=f"Against {self.against} on {pairing.detail}. Scores differ by at most {largest:.3g}, "
            f"and by {np.median(differences):.3g} on the median image.",
            tables=[display.records_table(f"Against {self.against}", rows, note)],
            charts=[chart],
            worst=paired.flipped_cases(pairing, views.case_names(store, self.dataset)),
            methods=[paired.METHOD, *([OVERLAP_METHOD] if store.task.overlap else [])],
            limitations=_compared(store, self)[2],
        )

    def tells_of(self, figure: str, plan: Plan) -> bool:
        return True

    def private_notes(self, store: Store) -> Iterator[str]:
        differences, ids = self.differences(store), store.cases(self.dataset).ids
        most = self.ceiling(SCORE_DIFF)
        if most is not None and (over := np.count_nonzero(differences > most)):
            named = (f"{ids[case]} ({differences[case]:.3g})" for case in np.argsort(-differences)[:over])
            yield f"{self.name}: scores differ by more than max_score_diff on {some(named, 5)}"

    def _one_sided(self, store: Store) -> str | None:
        """With the wrong preprocessing a model gives one answer, and so does a broken copy of it."""
        scores_tell = SCORE_DIFF in self.max or self.differences(store).max() <= CLOSE_SCORES
        if self.needs_labels or (scores_tell and store.task.compares_scores):
            return None
        says = store.task.one_sided(store.outputs(Source(self.dataset, self.against)))
        return says and (
            f"{self.against} {says}{' and the scores differ' * store.task.compares_scores}, "
            "so agreeing with it says little. "
            "Check the preprocessing, and use images of every class"
        )


@derived
def _compared(store: Store, gate: ComparisonCheck) -> tuple[Outputs, Outputs, list[str]]:
    old, new = store.outputs(Source(gate.dataset, gate.against)), store.outputs(Source(gate.dataset))
    both = gate.both(store)
    taus = [tau for answers in (both.before, both.after) for tau in (answers.tau or {}).values()]
    return store.task.cut_alike(old, new, min(taus, default=0))


@derived
def _differences(store: Store, gate: ComparisonCheck) -> np.ndarray:
    return store.task.differences(*_compared(store, gate)[:2], store.plan.references[gate.against])


@derived
def _overlaps(store: Store, gate: ComparisonCheck) -> np.ndarray:
    return store.task.overlaps(*_compared(store, gate)[:2], store.plan.references[gate.against])
