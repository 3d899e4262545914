"""The keys of a rule."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from visado.plan.fields import Confidence, Count, Fraction, Number, Section

USUAL_TAU = 0.25  # The default of most detectors.


class Calibrate(Section):
    on: str
    """The dataset that the thresholds are fitted on."""
    method: Literal["fpr", "youden", "joint_fpr", "sensitivity"]
    """fpr and youden fit each class alone; joint_fpr and sensitivity fit the whole rule."""
    max_fpr: Fraction | None = None
    """For fpr and joint_fpr."""
    min_sensitivity: Fraction | None = None
    """For sensitivity."""
    confidence: Confidence | None = None
    """One-sided: make the limit hold for the population, not only for the sample."""

    @model_validator(mode="after")
    def _has_its_target(self) -> Self:
        needed = {"fpr": "max_fpr", "joint_fpr": "max_fpr", "sensitivity": "min_sensitivity"}.get(self.method)
        for key in ("max_fpr", "min_sensitivity"):
            if (getattr(self, key) is None) == (key == needed):
                raise ValueError(f"method {self.method!r} {'needs' if key == needed else 'takes no'} `{key}`")
        if needed is None and self.confidence is not None:
            raise ValueError("method 'youden' has no limit to guarantee; remove `confidence`")
        return self


class Rule(Section):
    tau: Fraction | dict[str, Fraction] | None = None
    """One threshold, or one per class. A detection counts at score >= tau."""
    calibrate: Calibrate | None = None
    """Fit tau on a dataset instead."""
    min_detections: Count = 1
    """Detections needed to call an image positive."""
    min_classes: Count = 1
    """Distinct classes needed."""
    min_area: Annotated[Number, Field(ge=0)] = 0
    """First keep boxes with width x height >= this, in original pixels."""
    fitted_on: Annotated[str, Field(pattern=r"^([0-9a-f]{12})+$")] | None = None
    """From operating_points.toml: keeps the rule apparent on the data it came from."""

    def __hash__(self) -> int:
        tau = frozenset(self.tau.items()) if isinstance(self.tau, dict) else self.tau
        return hash((tau, self.calibrate, self.min_detections, self.min_classes, self.min_area))

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.tau is None) == (self.calibrate is None):
            raise ValueError("give either `tau` or `calibrate`")
        return self
