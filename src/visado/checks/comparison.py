"""The candidate against a reference model, on the same images."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from visado.checks.check import About, Reviewed, Slice
from visado.checks.common import paired, readers
from visado.checks.common.paired import FLIP_RATE, PairedCheck, Pairing
from visado.checks.common.ranked import BOX_DROPS
from visado.checks.common.slicing import SlicedCheck
from visado.errors import UndefinedError, some
from visado.evidence import views
from visado.evidence.store import Store, derived
from visado.exhibits import display
from visado.exhibits.numbers import number
from visado.exhibits.parts import Chart, Exhibits, Figure
from visado.inference.passes import Source
from visado.plan.schema import Plan
from visado.plan.validate import require_images, require_known
from visado.stats.estimate import Sampling
from visado.stats.metric import DROP, Sample, Support, in_full
from visado.tasks.outputs import Outputs
from visado.tasks.registry import task_of

SCORE_DIFF = "max_score_diff"
CLOSE_SCORES = 0.1
OVERLAP_METHOD = (
    "Each image's boxes are paired by class and overlap. box_iou is the mean, over the images that have "
    "a pair, of their pairs' mean IoU, with the interval of a mean between 0 and 1."
)


class ComparisonCheck(PairedCheck, SlicedCheck):
    question = "Does the model decide as its reference does, and is it no worse?"
    experiments = "visado.suite.test_comparison"
    version = 2
    telling = 4

    against: str
    """The reference to compare with."""

    def is_with_reader(self, plan: Plan) -> bool:
        return self.against in plan.references and plan.references[self.against].decisions is not None

    def figures(self, plan: Plan) -> Collection[str]:
        if not self.is_with_reader(plan):
            return self._figures_of_models(plan)
        question = self.asks(plan)
        decided = [name + DROP for name, metric in question.metrics.items() if metric.reads == "decisions"]
        return [
            name for name in super().figures(plan) if name in (FLIP_RATE, *decided) and question.of_decisions
        ]

    def why_not(self, figure: str, plan: Plan) -> str:
        if figure in self._figures_of_models(plan):
            return f"{figure} needs scores, and references.{self.against} has only a reader's `decisions`"
        return super().why_not(figure, plan)

    def _figures_of_models(self, plan: Plan) -> Collection[str]:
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
        reference, question = plan.references[self.against], self.asks(plan)
        if reference.decisions is not None:
            if question.of_reader is None:
                raise ValueError(
                    "a reader's `decisions` can be compared in screening, or with a classifier's classes. "
                    "Give the dataset `positive` and `negative`"
                )
            return
        if reference.rule is not None and question.of_decisions and not question.by_group:
            raise ValueError(f"the `rule` of references.{self.against} has no part in a choice among classes")
        stored = reference.predictions
        for dataset in self._needed(plan, self.against):
            if stored is None:
                require_images(plan, dataset)
            elif dataset not in (stored if isinstance(stored, dict) else [self.dataset]):
                raise ValueError(f"references.{self.against} needs predictions = {{ {dataset} = FILE, ... }}")

    def reads(self, source: Source) -> bool:
        return source.sample is None and source.reference in (None, self.against)

    def _needed(self, plan: Plan, model: str | None) -> list[str]:
        """The datasets that a model is run on: where its rule is calibrated, and then the gate's."""
        name = self.rule if model is None else plan.references[model].rule or self.rule
        target = plan.rules[name].calibrate if name and not (model and self.is_with_reader(plan)) else None
        return list(dict.fromkeys([*([target.on] if target else []), self.dataset]))

    def sources(self, plan: Plan) -> list[Source]:
        datasets = [*(name for name in plan.datasets if name != self.dataset), self.dataset]
        models = [Source(name, model) for name in datasets for model in (None, self.against)]
        others = readers.readers_of(plan, self.dataset) if self.is_with_reader(plan) else []
        return [*(own for own in models if own.dataset in self._needed(plan, own.reference)), *others]

    def images_needed(self, plan: Plan, dataset: str) -> int | None:
        return 0

    def both(self, store: Store, figure: str = "", part: str | None = None) -> Pairing:
        if part is not None:
            return _both_within(store, self, figure if figure in BOX_DROPS else "", part)
        return self.pairing(store, Source(self.dataset, self.against), Source(self.dataset), figure)

    def sample_for(self, store: Store, figure: str, part: Slice) -> Sample:
        return self.both(store, figure, part.part).samples[1]

    def differences(self, store: Store, part: str | None = None) -> np.ndarray:
        """The largest score difference in each image, or 0 outside the slice."""
        return np.where(self._images(store, part), _differences(store, self), 0)

    def _images(self, store: Store, part: str | None) -> np.ndarray:
        images = views.material(store, Source(self.dataset), may_group=False)
        return self.within(images, np.ones(len(images.cohort), bool), part)

    def overlaps(self, store: Store, part: str | None = None) -> tuple[np.ndarray, Sampling]:
        """The mean overlap of the paired boxes in each image that has some, and how those were drawn."""
        overlaps = _overlaps(store, self)
        paired_in = np.flatnonzero(~np.isnan(overlaps) & self._images(store, part))
        if not len(paired_in):
            raise UndefinedError("no box of one model pairs with a box of the other")
        images = views.material(store, Source(self.dataset), may_group=False)
        return overlaps[paired_in], images.sampling.select(paired_in)

    def about(self, store: Store, figure: str, part: Slice) -> About:
        if figure == SCORE_DIFF:
            doubt = None if store.task.compares_scores else self._one_sided(store)
            furthest = views.case_names(store, self.dataset)[self.differences(store, part.part).argmax()]
            return {"detail": f"the largest is on case {furthest}", "doubt": doubt}
        if figure == store.task.overlap:
            overlaps = np.where(self._images(store, part.part), _overlaps(store, self), np.nan)
            names = views.case_names(store, self.dataset)
            images, least = int((~np.isnan(overlaps)).sum()), np.nanargmin(overlaps)
            worst = number(overlaps[least])
            detail = f"{images} images have paired boxes; case {names[least]} is worst, at {worst}"
            return {"support": Support(images, "images with boxes"), "detail": detail}
        about = self.about_pairing(store, figure, self.both(store, figure, part.part))
        if self.is_with_reader(store.plan) and (metric := self.metric(figure, store.plan)):
            theirs, own = (
                sample.detail(metric.name, sample.position(part.class_name))
                for sample in self.both(store, figure, part.part).samples
            )
            about["detail"] = f"{self.where(part.part)}: {own}; for {self.against}, {theirs}"
        return about | ({"doubt": self._one_sided(store)} if figure == FLIP_RATE else {})

    def reviewed(self, store: Store) -> Iterator[Reviewed]:
        if self.is_with_reader(store.plan):  # A reader has no scores or boxes to show beside the model's.
            yield Reviewed((Source(self.dataset),), (self.answers(store),))
            return
        beyond, sources = [], (Source(self.dataset, self.against), Source(self.dataset))
        if (most := self.ceiling(SCORE_DIFF)) is not None:
            beyond.append(self.differences(store) > most)
        if (least := self.floor(store.task.overlap or "")) is not None:
            beyond.append(_overlaps(store, self) < least)
        for both in (self.both(store, figure) for figure in ("", *self.box_drops(store.plan))):
            yield Reviewed(sources, (both.before, both.after), np.any(beyond, axis=0) if beyond else None)

    def describe(self, store: Store, figures: list[Figure]) -> Exhibits:
        pairing = self.both(store)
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
        exhibits = Exhibits(
            answer=f"Against {self.against} on {pairing.detail}.",
            tables=[] if self.by else [display.records_table(f"Against {self.against}", rows, note)],
            worst=paired.flipped_cases(pairing, views.case_names(store, self.dataset)),
            methods=[paired.METHOD],
        )
        if self.is_with_reader(store.plan):
            readers.add_readers(exhibits, store, self)
        else:
            self._add_scores(exhibits, store)
        return self.add_slices(store, figures, exhibits)

    def _add_scores(self, exhibits: Exhibits, store: Store) -> None:
        differences = self.differences(store)
        largest = differences.max()
        chart = Chart(
            title="Score differences",
            alt=f"Histogram of each image's largest score difference, up to {number(largest)}.",
            x_label="largest score difference in an image",
            y_label="share of images",
            series=[display.histogram("images", differences, np.linspace(0, max(largest, 1e-9), 21))],
        )
        usual = np.median(differences)
        exhibits.answer += (
            f" Scores differ by at most {number(largest)}, and by {number(usual)} on the median image."
        )
        exhibits.charts.append(chart)
        exhibits.methods += [OVERLAP_METHOD] if store.task.overlap else []
        exhibits.limitations += _compared(store, self)[2]

    def tells_of(self, figure: str, plan: Plan) -> bool:
        """A reader, or a model that decides by another rule, is not what was exported."""
        return not self.is_with_reader(plan) and plan.references[self.against].rule in (None, self.rule)

    def private_notes(self, store: Store) -> Iterator[str]:
        if (most := self.ceiling(SCORE_DIFF)) is None:
            return
        differences, ids = self.differences(store), store.cases(self.dataset).ids
        if over := np.count_nonzero(differences > most):
            named = (f"{ids[case]} ({differences[case]:.3g})" for case in np.argsort(-differences)[:over])
            yield f"{self.name}: scores differ by more than max_score_diff on {some(named, 5)}"

    def _one_sided(self, store: Store) -> str | None:
        """With the wrong preprocessing a model gives one answer, and so does a broken copy of it."""
        if self.is_with_reader(store.plan):
            return None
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
def _both_within(store: Store, gate: ComparisonCheck, figure: str, part: str) -> Pairing:
    whole = gate.both(store, figure)
    return replace(whole, within=gate.within(whole.after.material, np.ones(len(whole.judged), bool), part))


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
