"""Some images of a failing gate, and how wrong a set of outputs is on them."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from visado.analysis import classes, screening
from visado.analysis.gates import DecisionGate
from visado.datasets.cases import Cases
from visado.evidence.records import Findings, Result
from visado.evidence.study import Source, Study
from visado.plan.schema import Plan, Rule
from visado.screening.rules import UndefinedError, shipped
from visado.tasks.classification.probabilities import Probabilities
from visado.tasks.detection.detections import Detections
from visado.tasks.detection.matching import box_iou, score_differences
from visado.tasks.outputs import Outputs
from visado.verdict.registry import findings_of

OF_CONFIDENCE = {"cross_entropy", "ece"}  # Figures that can fail while every decision is right.


class Sample:
    """`cases` ascend. The live study is only read: every trial is measured in a scratch study."""

    def __init__(self, study: Study, failures: list[Result], cases: np.ndarray) -> None:
        self.failures = failures
        self.cases = cases
        self.gate = study.plan.gates[failures[0].gate]
        self.model = study.plan.model
        self.labelled = _subset(study.cases(self.gate.dataset), cases)
        self.against = next(iter(self.gate.references(study.plan)), None)
        self.reference = study.outputs(self.gate.dataset, self.against).of(cases) if self.against else None
        self._study = study

    def findings(self, outputs: Outputs) -> Findings:
        """What the gate itself would find."""
        return findings_of(self._scratch(outputs), self.gate)

    def decisions(self, outputs: Outputs) -> np.ndarray:
        """Class indices, or flags. Without a rule, a detector flags wherever it has a finding."""
        if self._by_class:
            return classes.probabilities(outputs).argmax(axis=1)
        if self.gate.rule is None and not self.model.is_classifier:
            return self.top_scores(outputs) > 0
        rule = self._plan.rules.get(self.gate.rule or "")
        try:
            return screening.outcome(self._scratch(outputs), Source(self.gate.dataset), rule).predicted
        except UndefinedError:  # No tau can be fitted on these outputs.
            return np.zeros(len(self.cases), bool)

    def top_scores(self, outputs: Outputs) -> np.ndarray:
        scores = screening.scores_of(self._scratch(outputs), Source(self.gate.dataset), 0)
        return scores.top.max(axis=1)

    @cached_property
    def label_classes(self) -> np.ndarray:
        """Each image's label as an index into the model's classes, or -1."""
        if self.labelled.labels is None:
            return np.full(len(self.cases), -1)
        index = {name: at for at, name in enumerate(self.model.classes)}
        return np.array([index.get(label, -1) for label in self.labelled.labels.tolist()])

    @property
    def truth(self) -> np.ndarray | None:
        """The decisions that the labels ask for."""
        if self.labelled.labels is None:
            return None
        return self.label_classes if self._by_class else self.labelled.positive

    @cached_property
    def wanted(self) -> np.ndarray:
        """The decisions that the gate asks for: the reference's, or else the labels'."""
        if self.reference is not None:
            return self.decisions(self.reference)
        if self.by_boxes and (true := self.labelled.boxes):
            return np.isin(np.arange(len(self.cases)), true.case[self._is_finding[true.label]])
        assert self.truth is not None
        return self.truth

    @property
    def by_boxes(self) -> bool:
        return self.gate.check == "boxes"

    def errors(self, outputs: Outputs) -> np.ndarray:
        """One number in 0..1 per image, of the kind that the gate is about."""
        if self.reference is not None:
            least = max(self.model.min_score, self._study.plan.spec(self.against).min_score)
            return score_differences(
                self._counted(self.reference, least), self._counted(outputs, least), least
            )
        if self.by_boxes:
            return self._box_errors(outputs)
        if {failure.metric for failure in self.failures} <= OF_CONFIDENCE:
            return self._doubts(outputs)
        return (self.decisions(outputs) != self.wanted).astype(float)

    def fine_errors(self, outputs: Outputs) -> np.ndarray:
        """Scores tell remedies apart where decisions tie. They are no proof: mere sharpening helps them."""
        if self.reference is not None or self.by_boxes:
            return self.errors(outputs)
        return (self.errors(outputs) + self._doubts(outputs)) / 2

    def _doubts(self, outputs: Outputs) -> np.ndarray:
        """How far each image's score is from the wanted decision."""
        if self._by_class:
            return 1 - classes.probabilities(outputs)[np.arange(len(self.cases)), self.wanted]
        return np.abs(self.top_scores(outputs) - self.wanted)

    def _known_boxes(self, case: int, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The corners and classes of an image's boxes, by the reference or else by the labels."""
        if isinstance(found := self.reference, Detections) and found.box is not None:
            return found.box[found.case == case], found.label[found.case == case]
        if (true := self.labelled.boxes) is None:
            return np.empty((0, 4)), np.empty(0, int)
        own = true.case == case
        return true.box[own] * (np.tile(size, 2) if true.relative else 1), true.label[own]

    def overlaps(self, outputs: Outputs, case: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The IoU of each known box with the image's best detections, and the classes of both."""
        assert isinstance(outputs, Detections) and outputs.box is not None and outputs.sizes is not None
        boxes, labels = self._known_boxes(case, outputs.sizes[case])
        best = np.flatnonzero(outputs.case == case)[: 2 * len(boxes)]
        return box_iou(boxes, outputs.box[best]), labels, outputs.label[best]

    def _box_errors(self, outputs: Outputs) -> np.ndarray:
        matched = (self.overlaps(outputs, case) for case in range(len(self.cases)))
        best = (np.max(iou * (true[:, None] == found), axis=1, initial=0) for iou, true, found in matched)
        return np.array([1 - overlap.mean() for overlap in best if len(overlap)])

    @property
    def _is_finding(self) -> np.ndarray:
        return np.isin(self.model.classes, self.model.findings)

    def _counted(self, outputs: Outputs, least: float) -> Outputs:
        if isinstance(outputs, Probabilities):
            return outputs
        return outputs.where(self._is_finding[outputs.label] & (outputs.score >= least))

    @property
    def _by_class(self) -> bool:
        return isinstance(self.gate, DecisionGate) and not self.gate.screens(self._study.plan)

    @cached_property
    def _plan(self) -> Plan:
        plan, name = self._study.plan, self.gate.dataset
        return plan.model_copy(
            update={
                "datasets": {name: plan.datasets[name].model_copy(update={"unit": "image"})},
                "rules": {key: self._rule(rule) for key, rule in plan.rules.items() if key == self.gate.rule},
                "gates": {self.gate.name: self.gate},
            }
        )

    def _rule(self, rule: Rule) -> Rule:
        """A tau fitted on broken outputs says nothing: take the reference's, or fit one on the sample."""
        update: dict[str, object] = {"fitted_on": None}
        if rule.calibrate and self.against:
            tau = shipped(screening.thresholds(self._study, rule, self.against).tau)
            update |= {"calibrate": None, "tau": screening.named_tau(self.model.findings, tau)}
        elif rule.calibrate:
            update["calibrate"] = rule.calibrate.model_copy(
                update={"on": self.gate.dataset, "confidence": None}
            )
        return rule.model_copy(update=update)

    def _scratch(self, outputs: Outputs) -> Study:
        scratch, name = Study(self._plan), self.gate.dataset
        scratch.known_cases[name] = self.labelled
        scratch.known_digests[name] = list(map(str, self.cases))
        scratch.known_outputs[Source(name)] = outputs
        if self.reference is not None:
            scratch.known_outputs[Source(name, self.against)] = self.reference
        return scratch


def _subset(whole: Cases, cases: np.ndarray) -> Cases:
    """Nameless and ungrouped, and numbered again from 0."""
    if boxes := whole.boxes:
        kept = np.isin(boxes.case, cases)
        case = np.searchsorted(cases, boxes.case[kept])
        boxes = replace(
            boxes, case=case, label=boxes.label[kept], box=boxes.box[kept], crowd=boxes.crowd[kept]
        )
    return Cases(
        ids=[""] * len(cases),
        rows=whole.rows[cases],
        paths=None,
        labels=None if whole.labels is None else whole.labels[cases],
        positive=None if whole.positive is None else whole.positive[cases],
        ungradable=whole.ungradable[cases],
        columns={name: values[cases] for name, values in whole.columns.items()},
        boxes=boxes,
    )
