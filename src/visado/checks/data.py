"""Whether the images can be trusted: copies, overlap with another dataset, and shortcuts."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from visado.checks.check import WHOLE, About, Check, Slice
from visado.checks.common import copies, graders
from visado.checks.common.copies import CopiesWithin, SharedCases, not_fingerprinted
from visado.checks.common.graders import KAPPA
from visado.checks.common.shortcut import Shortcut, guess_from_shape
from visado.datasets.cohort import components
from visado.evidence import views
from visado.evidence.runner import Runner
from visado.evidence.store import Store, derived
from visado.exhibits import display
from visado.exhibits.numbers import number
from visado.exhibits.parts import Exhibits, Figure
from visado.plan.schema import Plan
from visado.plan.validate import require_images, require_known
from visado.stats.metric import Support
from visado.stats.ranking import AUC_METHOD
from visado.tasks.question import require_labels
from visado.tasks.registry import task_of

MOST_COPIES_LISTED = 200
METHOD = (
    "Copies are byte-identical files, and images whose fingerprints of fine structure correlate, which "
    "survives re-encoding, resizing, re-toning, flips and quarter turns. Mild crops are found by the layout "
    "of their spots."
)
SHORTCUT_METHOD = (
    "shortcut_auc is the out-of-fold AUC of a decision tree that sees only each image's size and format; "
    f"with several classes, that of the class it tells best. Its bounds are {AUC_METHOD}."
)


class DataCheck(Check):
    question = "Can the images be trusted: no copies, no overlap, no shortcut to the label?"
    experiments = "visado.suite.test_data"
    needs_outputs = False

    against: str | None = None
    """Another dataset, for `overlap`."""

    @property
    def needs_labels(self) -> bool:
        return not {"conflicting_duplicates", "shortcut_auc", KAPPA}.isdisjoint(self.limited)

    def is_fraction(self, figure: str, plan: Plan) -> bool:
        return figure in ("shortcut_auc", KAPPA)

    def figures(self, plan: Plan) -> Collection[str]:
        return ["duplicates", "conflicting_duplicates", "overlap", "shortcut_auc", KAPPA]

    def slices(self, figure: str, store: Store) -> Sequence[Slice]:
        if figure != KAPPA:
            return [WHOLE]
        return [Slice(class_name=name) for name in graders.graded_classes(store, self.dataset)]

    def headline(self, store: Store) -> str:
        return "duplicates" if self._looks_at_images(store.plan) else KAPPA

    def _looks_at_images(self, plan: Plan) -> bool:
        """Graders can be compared without any."""
        dataset = plan.datasets[self.dataset]
        only_graders = self.limited == [KAPPA] or (
            self.report_only and dataset.graders and not dataset.images
        )
        return self.against is not None or not only_graders

    def heading(self, measured: Collection[str]) -> str:
        if set(measured) == {KAPPA}:
            return "Do the graders behind the labels agree?"
        faults = {"duplicates": "copies", "overlap": "overlap", "shortcut_auc": "a shortcut to the label"}
        return f"Are the images free of {', and of '.join(faults[f] for f in faults if f in measured)}?"

    def fingerprinted(self) -> list[str]:
        if self.against is None and self.limited == [KAPPA]:
            return []
        return [self.dataset] if self.against is None else [self.dataset, self.against]

    def validate_in(self, plan: Plan) -> None:
        if self.against == self.dataset or ("overlap" in self.limited and self.against is None):
            raise ValueError("overlap needs `against`, naming another dataset")
        own = plan.datasets[self.dataset]
        if KAPPA in self.limited or own.graders:
            if len(own.graders) < 2:
                raise ValueError(f"{KAPPA} needs two or more `graders` under datasets.{self.dataset}")
            if not (own.is_binary or task_of(plan.model).labels_name_classes):
                raise ValueError(f"{KAPPA} needs labels that are classes, or `positive` and `negative`")
        for dataset in self.fingerprinted() if self._looks_at_images(plan) else ():
            require_known("dataset", dataset, plan.datasets)
            require_images(plan, dataset)

    def shown(self, store: Store) -> Collection[str]:
        if not self._looks_at_images(store.plan):
            return [KAPPA]
        cases = store.cases(self.dataset)
        known = {
            "duplicates": True,
            "conflicting_duplicates": cases.labels is not None,
            "overlap": self.against is not None,
            "shortcut_auc": "shortcut_auc" in self.limited or (self.report_only and cases.labels is not None),
            KAPPA: bool(store.plan.datasets[self.dataset].graders),
        }
        return [figure for figure, is_known in known.items() if is_known]

    def gather(self, runner: Runner) -> None:
        if self.needs_labels:
            require_labels(self.dataset, runner.cases(self.dataset))
        if runner.plan.datasets[self.dataset].graders:
            graders.observe_graders(runner, self.dataset)
        if not self._looks_at_images(runner.plan):
            return
        copies.observe_copies(runner, self.dataset)
        if self.against is not None:
            copies.observe_shared(runner, self.dataset, self.against)
        if "shortcut_auc" in self.shown(runner.store):
            runner.observe(Shortcut, lambda: guess_from_shape(runner, self.dataset), self.dataset)

    def about(self, store: Store, figure: str, part: Slice) -> About:
        if figure == KAPPA:
            agreed = graders.unanimous(store, self.dataset, part.class_name)
            detail = f"{self.dataset}: all graders agree on {agreed.sum()} of {len(agreed)} images"
            return {"support": Support(len(agreed), "images"), "detail": detail}
        if figure == "shortcut_auc":
            if not (guess := store.observed(Shortcut, self.dataset)).scores:
                return {"detail": guess.why}
            return {"basis": "cross-validated", "support": Support(len(guess.scores))}
        if figure == "overlap":
            return {"detail": f"{self.dataset}: {self._overlap(store)}"} | _unchecked(
                store, self.fingerprinted()
            )
        sets = f"sets of copies: {len(sets_of_copies(store, self.dataset))}"
        return {"detail": sets if figure == "duplicates" else None} | _unchecked(store, [self.dataset])

    def describe(self, store: Store, figures: list[Figure]) -> Exhibits:
        kappas, others = ([f for f in figures if (f.metric == KAPPA) == side] for side in (True, False))
        exhibits = self._of_images(store, others) if self._looks_at_images(store.plan) else Exhibits()
        if kappas:
            agreement = graders.agreement_exhibits(store, self.dataset, kappas)
            exhibits.answer = f"{exhibits.answer} {agreement.answer}".strip()
            exhibits.tables += agreement.tables
            exhibits.methods += agreement.methods
        return exhibits

    def _of_images(self, store: Store, figures: list[Figure]) -> Exhibits:
        names, sets = views.case_names(store, self.dataset), sets_of_copies(store, self.dataset)
        summary = [
            {
                "figure": f.metric,
                "value": int(f.estimate or 0) if f.metric != "shortcut_auc" else display.cell(f),
            }
            for f in figures
        ]
        conflicts_first = sorted(sets, key=lambda each: len(each.labels) < 2)[:MOST_COPIES_LISTED]
        rows = ([names[each.cases[0]], len(each.cases), ", ".join(each.labels)] for each in conflicts_first)
        tables = [
            display.records_table("Findings", summary),
            display.listed_cases("Sets of copies", ["copies", "labels"], rows, len(sets)),
        ]
        answer = f"{sum(len(each.cases) - 1 for each in sets):,} of {len(names):,} images are surplus copies."
        if self.against is not None:
            shared = store.observed(SharedCases, self.dataset, self.against).cases
            others = views.case_names(store, self.against)
            rows = ([names[case], others[there], how] for case, there, how in shared[:MOST_COPIES_LISTED])
            tables.append(
                display.listed_cases(f"Also in {self.against}", ["there", "how"], rows, len(shared))
            )
            answer += f" {self._overlap(store)}."
        if blank := sum(not_fingerprinted(store, name) for name in self.fingerprinted()):
            answer += f" {blank} images have no fingerprint, and were not checked for near copies."
        shortcuts = [figure for figure in figures if figure.metric == "shortcut_auc"]
        for figure in (figure for figure in shortcuts if not figure.exact):
            answer += f" Size and format alone predict the label with an AUC of {number(figure.estimate)}."
        methods = [METHOD, SHORTCUT_METHOD] if shortcuts else [METHOD]
        return Exhibits(answer=answer, tables=list(filter(None, tables)), methods=methods)

    def _overlap(self, store: Store) -> str:
        shared = store.observed(SharedCases, self.dataset, str(self.against)).cases
        ways = ", ".join(
            f"{count} {how}" for how, count in Counter(each.how for each in shared).most_common()
        )
        return f"{len(shared)} of its images occur in {self.against}" + (f" ({ways})" if ways else "")


class Copies(NamedTuple):
    cases: list[int]
    labels: list[str]  # Each once.


@derived
def sets_of_copies(store: Store, dataset: str) -> list[Copies]:
    cases, sets = store.cases(dataset), defaultdict(list)
    if len(pairs := np.array(store.observed(CopiesWithin, dataset).pairs)):
        linked = components(pairs, len(cases))
        for case in np.unique(pairs).tolist():
            sets[linked[case]].append(case)
    labels = cases.labels
    return [Copies(own, [] if labels is None else sorted(set(labels[own].tolist()))) for own in sets.values()]


def _unchecked(store: Store, datasets: list[str]) -> About:
    """A count proves little where the search could not see most of the images."""
    for name in datasets:
        blank, images = not_fingerprinted(store, name), len(store.cases(name))
        if 2 * blank > images:
            return {
                "doubt": f"{blank} of the {images} images of {name} are too small or featureless to "
                "fingerprint, so they were not checked for near copies"
            }
    return {}
