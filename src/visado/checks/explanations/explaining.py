"""What the model looks at, and whether those maps can be believed."""

from collections.abc import Collection
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from visado.checks.check import About, Check, Slice
from visado.checks.explanations import choice
from visado.checks.explanations.recipe import INSTEAD, Fill, Measures, Method, Recipe
from visado.errors import DataError, refusal
from visado.evidence import views
from visado.evidence.runner import Runner
from visado.evidence.store import Observation, Store
from visado.exhibits import display
from visado.exhibits.numbers import number
from visado.exhibits.parts import Exhibits, Figure, Picture, Table
from visado.inference.passes import Source
from visado.models.formats import format_of
from visado.plan.fields import Count
from visado.plan.schema import Plan
from visado.plan.validate import require_images, require_model
from visado.stats.estimate import Sampling
from visado.stats.metric import Support
from visado.stats.proportions import PROPORTION_METHOD
from visado.stats.samples import MEAN_METHOD
from visado.tasks.registry import task_of

NAMES = {"lime": "LIME", "shap": "SHAP", "grad-cam": "Grad-CAM"}
SAMPLES_PER_SUPERPIXEL = 4  # Samples come in complementary pairs, and the fit needs twice its unknowns.
SHOWN_PER_LABEL, MOST_SHOWN, MOST_ERRORS_SHOWN = 2, 12, 4
METHOD = (
    "Explanations are made on a seeded sample that takes each label in turn. Each figure is a mean over the "
    f"images. Pointing has {PROPORTION_METHOD}. The others have {MEAN_METHOD}. "
    "A constant or undefined map counts "
    "as the worst value. Faithfulness is the score left after hiding random regions minus the score left "
    "after hiding the top ones, averaged from 10% to 50% of the area."
)
LIMITATION = (
    "Stability, faithfulness and agreement show that a map describes the model. Only pointing, or a person "
    "who looks at the maps, can tell whether the model looks at the right thing."
)


class PerImage(NamedTuple):
    values: np.ndarray
    flat: np.ndarray  # The map is constant or undefined.
    sampling: Sampling


class Explained(Observation):
    kind = "explained"
    cases: list[int]
    measures: list[Measures]


class ExplanationsCheck(Check):
    question = "What does the model look at, and can the explanation be believed?"
    experiments = "visado.suite.test_explanations"
    version = 2
    cost = 5
    needs_outputs = False

    method: Method = Recipe.method
    """How the maps are made."""
    images: Count = 20
    """The size of the seeded sample, which takes each label in turn."""
    samples: Annotated[Count, Field(le=20_000)] = Recipe.samples
    """Masked copies scored for one LIME or SHAP map."""
    superpixels: Annotated[Count, Field(ge=10, le=1000)] = Recipe.superpixels
    """About how many regions an image is cut into."""
    fill: Fill = Recipe.fill
    """The colour of a hidden region."""
    layer: str | None = None
    """The tensor that Grad-CAM reads. Default: the last spatial feature map."""
    against: Method | None = None
    """The second method, for `agreement`."""

    def figures(self, plan: Plan) -> Collection[str]:
        return ["stability", "faithfulness", "agreement", "pointing"]

    def is_fraction(self, figure: str, plan: Plan) -> bool:
        return True

    def recipe(self, plan: Plan) -> Recipe:
        """A second map costs as much as the first, so it is made only for a figure that is asked for."""
        repeat = "stability" in self.min or (self.report_only and self.method != "grad-cam")
        against = self.against
        if against is None and "agreement" in self.min:
            unlike: list[Method] = (
                ["grad-cam", "lime"] if task_of(plan.model).has_class_scores else ["lime", "shap"]
            )
            against = next(method for method in unlike if method != self.method)
        keys = self.model_dump(include={"method", "samples", "superpixels", "fill", "layer"})
        return Recipe(**keys, seed=plan.visado.seed, repeat=repeat, against=against)

    def validate_in(self, plan: Plan) -> None:
        require_model(plan)
        require_images(plan, self.dataset)
        if plan.model.predict:
            raise ValueError(
                "a map explains one run of the model, and `predict` makes several; remove one of the two"
            )
        if not (task := task_of(plan.model)).scores_are_fractions:
            raise ValueError(f"a map explains a score between 0 and 1, and a {task.noun} has none")
        if self.rule is not None:
            raise ValueError("what is explained is a score, not a rule's decision; remove `rule`")
        if self.max:
            raise ValueError("every figure of an explanation is better when higher; use `min`, not `max`")
        if "pointing" in self.min and plan.datasets[self.dataset].boxes is None:
            raise ValueError(f"`pointing` needs `boxes` under [datasets.{self.dataset}]")
        if self.against == self.method:
            raise ValueError("`against` must name another method than `method`")
        if self.samples < (least := SAMPLES_PER_SUPERPIXEL * self.superpixels):
            raise ValueError(f"{self.superpixels} `superpixels` need {least} `samples` or more")
        self._validate_grad_cam(plan)

    def _validate_grad_cam(self, plan: Plan) -> None:
        if "grad-cam" not in (self.method, self.recipe(plan).against):
            if self.layer is not None:
                raise ValueError("`layer` is for Grad-CAM, which this gate does not use; remove it")
        elif not task_of(plan.model).has_class_scores or (
            plan.model.path and format_of(plan.model.path) != "onnx"
        ):
            raise ValueError(f"Grad-CAM needs a classifier in ONNX. {INSTEAD}")
        elif plan.model.decode:
            raise ValueError(f"Grad-CAM has no gradient through `decode`. {INSTEAD}")
        elif self.method == "grad-cam" and "stability" in self.min:
            raise ValueError(
                "Grad-CAM draws no samples, so its `stability` is always 1 and proves nothing; "
                "limit `faithfulness` or `agreement` instead"
            )

    def headline(self, store: Store) -> str:
        return "faithfulness"

    def shown(self, store: Store) -> Collection[str]:
        return _details(self.recipe(store.plan), store.observed(Explained, self.name).measures)

    def gather(self, runner: Runner) -> None:
        runner.observe(Explained, lambda: _explain(runner, self), self.name)
        runner.scan(self.dataset)

    def per_image(self, store: Store, figure: str) -> PerImage:
        explained = store.observed(Explained, self.name)
        sampling = views.sampling(store, views.cohort_of(store, self.dataset, np.array(explained.cases)))
        values = np.array([getattr(each, figure) for each in explained.measures], float)
        if figure != "pointing":
            return PerImage(values, np.isnan(values), sampling)
        boxed = ~np.isnan(values)
        flat = np.array([each.flat for each in explained.measures])
        return PerImage(values[boxed], flat[boxed], sampling.select(boxed))

    def about(self, store: Store, figure: str, part: Slice) -> About:
        flat, found = self.per_image(store, figure).flat, store.observed(Explained, self.name).measures
        detail = f"{self.dataset}: {_details(self.recipe(store.plan), found).get(figure, 'no image has it')}"
        if flat.any():
            detail += f"; {flat.sum()} of {len(flat)} images have a constant or undefined map"
        return {"support": Support(len(flat), "explained images", figure == "pointing"), "detail": detail}

    def describe(self, store: Store, figures: list[Figure]) -> Exhibits:
        explained = store.observed(Explained, self.name)
        found, details = explained.measures, _details(self.recipe(store.plan), explained.measures)
        rows = [{"figure": f.metric, "mean": display.cell(f), "meaning": details[f.metric]} for f in figures]
        answer = ", ".join(f"{f.metric} {number(f.estimate)}" for f in figures)
        fit = f" Its local R² averages {_average(found, 'r2')}." if self.method == "lime" else ""
        return Exhibits(
            answer=f"{NAMES[self.method]} on {len(found)} images: {answer}.{fit}",
            tables=[display.records_table("The explanations, tested", rows)],
            worst=_weakest(store, self, dict(zip(explained.cases, found, strict=True)), list(details)),
            limitations=[LIMITATION],
            methods=[METHOD],
        )


def _details(recipe: Recipe, found: list[Measures]) -> dict[str, str]:
    """The figures that were measured, each with what a reader needs beside it."""
    details = {"faithfulness": "hiding the top regions against hiding random ones, where 0 is no better"}
    if recipe.repeat:
        overlap = _average(found, "top_iou")
        details["stability"] = (
            f"correlation across two seeds, with an IoU of {overlap} for the top superpixels"
        )
    if recipe.against:
        details["agreement"] = f"correlation of {NAMES[recipe.method]} with {NAMES[recipe.against]}"
    if any(each.pointing is not None for each in found):
        details["pointing"] = (
            f"the peak is on a box, where a random region scores {_average(found, 'chance')}"
        )
    return details


def _average(found: list[Measures], name: str) -> str:
    values = [value for each in found if (value := getattr(each, name)) is not None]
    return number(sum(values) / len(values) if values else None)


def _weakest(
    store: Store, gate: ExplanationsCheck, found: dict[int, Measures], metrics: list[str]
) -> Table | None:
    def margin(case: int) -> float:
        values = ((getattr(found[case], name), gate.floor(name) or 0) for name in gate.min or metrics[:1])
        return min((-1 if value is None else value) - floor for value, floor in values)

    names = views.case_names(store, gate.dataset)
    rows = (
        [names[case], found[case].score, *(getattr(found[case], metric) for metric in metrics)]
        for case in sorted(found, key=margin)[: display.MOST_CASES_LISTED]
    )
    return display.listed_cases("Weakest explanations", ["score", *metrics], rows, len(found))


def _explain(runner: Runner, gate: ExplanationsCheck) -> Explained:
    cases, recipe = runner.cases(gate.dataset), gate.recipe(runner.plan)
    boxed = "pointing" in gate.min
    chosen = choice.sample(cases, runner.store.task, runner.order(gate.dataset), gate.images, boxed).tolist()
    if not chosen:
        needs = "a box of a class that is not ignored" if boxed else "a label that is gradable and positive"
        raise refusal(f"datasets.{gate.dataset} has no image to explain: none has {needs}.", DataError)
    shown = _to_show(runner, gate.dataset, chosen) if runner.plan.visado.show_images else {}
    recipes = dict.fromkeys(shown, replace(recipe, repeat=False, against=None)) | dict.fromkeys(
        chosen, recipe
    )
    done = _examine(runner, gate.dataset, recipes, shown)
    if shown:
        runner.scan(gate.dataset)
        runner.store.pictures[gate.name] = [
            _picture(runner, gate, case, why, done[case]) for case, why in shown.items()
        ]
    return Explained(cases=chosen, measures=[done[case]["measures"] for case in chosen])


def _to_show(runner: Runner, dataset: str, chosen: list[int]) -> dict[int, str]:
    """The cases that get an overlay, each with the reason."""
    cases = runner.cases(dataset)
    if cases.labels is None:
        return dict.fromkeys(chosen[:MOST_SHOWN], "Sampled")
    sampled = chosen[: min(MOST_SHOWN, SHOWN_PER_LABEL * len(set(cases.labels[chosen])))]
    runner.load(Source(dataset))
    why, confidence = runner.store.task.confident_errors(cases, runner.store.outputs(Source(dataset)))
    wrong = np.flatnonzero((confidence > 0) & ~cases.ungradable)
    errors = wrong[np.argsort(-confidence[wrong], kind="stable")][:MOST_ERRORS_SHOWN].tolist()
    return dict.fromkeys(sampled, "Sampled") | dict.fromkeys(errors, why)


def _examine(
    runner: Runner, dataset: str, recipes: dict[int, Recipe], shown: Collection[int]
) -> dict[int, Any]:
    """Each case's measures, and its overlay if it is shown, from the cache where they are in it."""
    from visado.checks.explanations.explainer import Explainer

    cases, spec = runner.cases(dataset), runner.plan.model
    relative = cases.boxes is not None and cases.boxes.relative
    settings = ["explanation", version("scikit-image"), spec.classes, spec.ignore, relative]

    def examine(case: int) -> Any:
        recipe, boxes, draw = recipes[case], choice.boxes_of(cases, spec, case), case in shown
        return runner.remember(
            [*settings, asdict(recipe), runner.file_digests(dataset, [case]), boxes.tolist(), draw],
            lambda: runner.on_image(
                dataset, case, lambda pixels: explainer.examine(pixels, recipe, boxes, relative, draw)
            ),
        )

    with Explainer(spec) as explainer:
        return {case: examine(case) for case in runner.counted(f"explaining {dataset}", recipes)}


def _picture(runner: Runner, gate: ExplanationsCheck, case: int, why: str, done: dict[str, Any]) -> Picture:
    store, labels, found = runner.store, runner.cases(gate.dataset).labels, Measures(**done["measures"])
    label = "" if labels is None else f", labelled {labels[case]}"
    what = store.task.explained_name(found.target)
    caption = f"{why}: {views.case_names(store, gate.dataset)[case]}{label}. {NAMES[gate.method]} for {what}"
    return Picture(caption=f"{caption}, {found.score:.2f}.", jpeg=done["overlay"])
