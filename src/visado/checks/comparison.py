"""The candidate against a reference model, on the same images."""

from collections.abc import Collection, Sequence

import numpy as np

from visado.analysis import display, paired
from visado.analysis.gates import PairedGate
from visado.analysis.units import require_labels
from visado.errors import some
from visado.evidence.records import Chart, Findings
from visado.evidence.study import Source, Study
from visado.plan.schema import ModelSpec, Plan
from visado.plan.validate import require_images, require_known
from visado.tasks.detection.detections import Detections
from visado.tasks.detection.matching import score_differences
from visado.tasks.outputs import Outputs

NEARLY_ALL = 0.9
CLOSE_SCORES = 0.1


class Gate(PairedGate):
    question = "Does the model decide as its reference does, and is it no worse?"

    against: str
    """The reference to compare with."""

    def figures(self, plan: Plan) -> Collection[str]:
        return [*super().figures(plan), "max_score_diff"]

    def slices(self, figure: str, study: Study) -> Sequence[str | None]:
        return self.classes_of(figure, study.plan)

    def references(self, plan: Plan) -> list[str]:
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


def measure(study: Study, gate: Gate) -> Findings:
    if gate.needs_labels:
        require_labels(study, gate.dataset)
    plan = study.plan
    min_score = max(plan.model.min_score, plan.references[gate.against].min_score)
    old, new = (
        _comparable(study.outputs(gate.dataset, name), plan.model, min_score) for name in (gate.against, None)
    )
    pairing = paired.pair(study, gate, Source(gate.dataset, gate.against), Source(gate.dataset))
    differences = score_differences(old, new, min_score)
    furthest = f"the largest is on case {study.case_names(gate.dataset)[differences.argmax()]}"
    if over := np.count_nonzero(differences > gate.max.get("max_score_diff", np.inf)):
        ids = study.cases(gate.dataset).ids
        named = (f"{ids[case]} ({differences[case]:.3g})" for case in np.argsort(-differences)[:over])
        study.notes.append(f"{gate.name}: scores differ by more than max_score_diff on {some(named, 5)}")
    figures = [
        *paired.figures(study, gate, pairing),
        display.exact("max_score_diff", differences.max(), detail=furthest),
    ]
    if "max_score_diff" not in gate.max and not gate.needs_labels and differences.max() > CLOSE_SCORES:
        figures[0].doubt = _one_sided(old, gate.against, plan.model)
    rows = [
        {"figure": f.metric, "class": f.slice or "", "value": display.cell(f), "basis": f.basis or ""}
        for f in figures
    ]
    edges = np.linspace(0, max(differences.max(), 1e-9), 21)
    return Findings(
        answer=f"Against {gate.against} on {figures[0].detail}. "
        f"Scores differ by at most {differences.max():.3g}, "
        f"and by {np.median(differences):.3g} on the median image.",
        figures=figures,
        tables=[
            display.records_table(
                f"Against {gate.against}", rows, "A positive drop means that the candidate is worse."
            )
        ],
        charts=[
            Chart(
                title="Score differences",
                alt=f"Histogram of each image's largest score difference, up to {differences.max():.3g}.",
                x_label="largest score difference in an image",
                y_label="share of images",
                series=[display.histogram("images", differences, edges)],
            )
        ],
        worst=paired.flipped_cases(study, gate.dataset, pairing),
        methods=[paired.METHOD],
    )


def _one_sided(old: Outputs, name: str, model: ModelSpec) -> str | None:
    """With the wrong preprocessing a classifier gives one answer, and so does a broken copy of it."""
    if isinstance(old, Detections):
        return None
    answers = np.bincount(old.values.argmax(axis=1))
    if answers.max() < NEARLY_ALL * answers.sum():
        return None
    return (
        f"{name} answers {model.classes[answers.argmax()]} on {answers.max()} of {answers.sum()} images "
        "and the scores differ, so agreeing with it says little. "
        "Check the preprocessing, and use images of every class"
    )


def _comparable(outputs: Outputs, model: ModelSpec, min_score: float) -> Outputs:
    if not isinstance(outputs, Detections):
        return outputs
    counts = np.isin(model.classes, model.findings)[outputs.label]
    return outputs.where(counts & (outputs.score >= min_score))
