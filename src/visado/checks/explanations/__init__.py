"""What the model looks at, and whether those maps can be believed."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from visado.analysis import display
from visado.checks.explanations import choice
from visado.checks.explanations.recipe import INSTEAD, Fill, Measures, Method, Recipe
from visado.errors import DataError
from visado.evidence.records import Figure, Findings, Picture, Support, Table
from visado.evidence.study import Study
from visado.models.runtimes import is_tflite
from visado.plan import gate
from visado.plan.fields import Count
from visado.plan.schema import Plan
from visado.plan.validate import require_images, require_model
from visado.stats import samples
from visado.stats.estimate import UNDEFINED, Estimate, Sampling
from visado.stats.proportions import proportion

if TYPE_CHECKING:
    from visado.evidence.live import LiveStudy

NAMES = {"lime": "LIME", "shap": "SHAP", "grad-cam": "Grad-CAM"}
SAMPLES_PER_SUPERPIXEL = 4  # Samples come in complementary pairs, and the fit needs twice its unknowns.
SHOWN_PER_LABEL, MOST_SHOWN, MOST_ERRORS_SHOWN = 2, 12, 4
METHOD = (
    "Explanations are made on a seeded sample that takes each label in turn. Each figure is a mean over the "
    "images, with Student's interval, or Clopper-Pearson's for pointing. A constant or undefined map counts "
    "as the worst value. Faithfulness is the score left after hiding random regions minus the score left "
    "after hiding the top ones, averaged from 10% to 50% of the area."
)
LIMITATION = (
    "Stability, faithfulness and agreement show that a map describes the model. Only pointing, or a person "
    "who looks at the maps, can tell whether the model looks at the right thing."
)


class Gate(gate.Gate):
    question = "What does the model look at, and can the explanation be believed?"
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

    def recipe(self, plan: Plan) -> Recipe:
        """A second map costs as much as the first, so it is made only for a figure that is asked for."""
        repeat = "stability" in self.min or (self.report_only and self.method != "grad-cam")
        against = self.against
        if against is None and "agreement" in self.min:
            unlike: list[Method] = ["grad-cam", "lime"] if plan.model.is_classifier else ["lime", "shap"]
            against = next(method for method in unlike if method != self.method)
        keys = self.model_dump(include={"method", "samples", "superpixels", "fill", "layer"})
        return Recipe(**keys, seed=plan.visado.seed, repeat=repeat, against=against)

    def validate_in(self, plan: Plan) -> None:
        require_model(plan)
        require_images(plan, self.dataset)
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
        elif not plan.model.is_classifier or (plan.model.path and is_tflite(plan.model.path)):
            raise ValueError(f"Grad-CAM needs a classifier in ONNX. {INSTEAD}")
        elif self.method == "grad-cam" and "stability" in self.min:
            raise ValueError(
                "Grad-CAM draws no samples, so its `stability` is always 1 and proves nothing; "
                "limit `faithfulness` or `agreement` instead"
            )


def measure(study: Study, gate: Gate) -> Findings:
    recipe = gate.recipe(study.plan)
    observed = study.observe(f"explanations of {gate.name}", lambda live: _explain(live, gate))
    chosen, found = np.array(observed["cases"]), [Measures(**each) for each in observed["measures"]]
    sampling = study.sampling(study.image_cohort(gate.dataset, chosen))

    details = _details(recipe, found)
    figures = [_figure(name, found, sampling, f"{gate.dataset}: {text}") for name, text in details.items()]
    rows = [{"figure": f.metric, "mean": display.cell(f), "meaning": details[f.metric]} for f in figures]
    answer = ", ".join(f"{f.metric} {display.number(f.estimate)}" for f in figures)
    fit = f" Its local R² averages {_average(found, 'r2')}." if gate.method == "lime" else ""
    return Findings(
        answer=f"{NAMES[gate.method]} on {len(found)} images: {answer}.{fit}",
        figures=figures,
        tables=[display.records_table("The explanations, tested", rows)],
        worst=_weakest(study, gate, dict(zip(chosen.tolist(), found, strict=True)), list(details)),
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


def _figure(metric: str, found: list[Measures], sampling: Sampling, detail: str) -> Figure:
    """A flat map counts as the worst value: leaving it out would let the other images pass for it."""
    if metric == "pointing":
        boxed = np.array([each.pointing is not None for each in found])
        hits = np.array([bool(each.pointing) for each in found])[boxed]
        flat = np.array([each.flat for each in found])[boxed]
        estimate = proportion(hits, sampling.select(boxed))
    else:
        values = np.array([getattr(each, metric) for each in found], float)
        flat = np.isnan(values)
        estimate = Estimate(*np.clip(samples.mean(np.where(flat, -1, values), sampling), -1, 1))
    if flat.any():
        detail += f"; {flat.sum()} of {len(flat)} images have a constant or undefined map"
    support = Support(cases=len(flat), noun="explained images", proportion=metric == "pointing")
    return display.figure(metric, UNDEFINED if flat.all() else estimate, support=support, detail=detail)


def _average(found: list[Measures], name: str) -> str:
    values = [value for each in found if (value := getattr(each, name)) is not None]
    return display.number(sum(values) / len(values) if values else None)


def _weakest(study: Study, gate: Gate, found: dict[int, Measures], metrics: list[str]) -> Table | None:
    def margin(case: int) -> float:
        values = (
            (getattr(found[case], name), floor) for name, floor in (gate.min or {metrics[0]: 0}).items()
        )
        return min((-1 if value is None else value) - floor for value, floor in values)

    names = study.case_names(gate.dataset)
    rows = (
        [names[case], found[case].score, *(getattr(found[case], metric) for metric in metrics)]
        for case in sorted(found, key=margin)[: display.MOST_CASES_LISTED]
    )
    return display.listed_cases("Weakest explanations", ["score", *metrics], rows, len(found))


def _explain(live: LiveStudy, gate: Gate) -> dict[str, Any]:
    cases, recipe = live.cases(gate.dataset), gate.recipe(live.plan)
    boxed = "pointing" in gate.min
    chosen = choice.sample(cases, live.plan.model, live.order(gate.dataset), gate.images, boxed).tolist()
    if not chosen:
        needs = "a box of a class that is not ignored" if boxed else "a label that is gradable and positive"
        message = f"datasets.{gate.dataset} has no image to explain: none has {needs}."
        raise DataError(message, public=message)
    shown = _to_show(live, gate.dataset, chosen) if live.plan.visado.show_images else {}
    recipes = dict.fromkeys(shown, replace(recipe, repeat=False, against=None)) | dict.fromkeys(
        chosen, recipe
    )
    done = _examine(live, gate.dataset, recipes, shown)
    if shown:
        live.pictures[gate.name] = [
            _picture(live, gate, case, why, done[case]) for case, why in shown.items()
        ]
    return {"cases": chosen, "measures": [done[case]["measures"] for case in chosen]}


def _to_show(live: LiveStudy, dataset: str, chosen: list[int]) -> dict[int, str]:
    """The cases that get an overlay, each with the reason."""
    cases, spec = live.cases(dataset), live.plan.model
    if cases.labels is None:
        return dict.fromkeys(chosen[:MOST_SHOWN], "Sampled")
    sampled = chosen[: min(MOST_SHOWN, SHOWN_PER_LABEL * len(set(cases.labels[chosen])))]
    errors = choice.errors(cases, spec, live.outputs(dataset))[:MOST_ERRORS_SHOWN].tolist()
    why = "Confident error" if spec.is_classifier else "High-scoring negative"
    return dict.fromkeys(sampled, "Sampled") | dict.fromkeys(errors, why)


def _examine(
    live: LiveStudy, dataset: str, recipes: dict[int, Recipe], shown: Collection[int]
) -> dict[int, Any]:
    """Each case's measures, and its overlay if it is shown, from the cache where they are in it."""
    from visado.checks.explanations.explainer import Explainer

    cases, spec = live.cases(dataset), live.plan.model
    relative = cases.boxes is not None and cases.boxes.relative
    settings = ["explanation", version("scikit-image"), spec.classes, spec.ignore, relative]

    def examine(case: int) -> Any:
        recipe, boxes, draw = recipes[case], choice.boxes_of(cases, spec, case), case in shown
        return live.remember(
            [*settings, asdict(recipe), live.file_digests(dataset, [case]), boxes.tolist(), draw],
            lambda: explainer.examine(next(live.pixels(dataset, [case])), recipe, boxes, relative, draw),
        )

    with Explainer(spec) as explainer:
        return {case: examine(case) for case in live.counted(f"explaining {dataset}", recipes)}


def _picture(live: LiveStudy, gate: Gate, case: int, why: str, done: dict[str, Any]) -> Picture:
    labels, spec, found = live.cases(gate.dataset).labels, live.plan.model, Measures(**done["measures"])
    label = "" if labels is None else f", labelled {labels[case]}"
    what = spec.classes[found.target] if spec.is_classifier else "the highest score"
    caption = f"{why}: {live.case_names(gate.dataset)[case]}{label}. {NAMES[gate.method]} for {what}"
    return Picture(caption=f"{caption}, {found.score:.2f}.", jpeg=done["overlay"])
