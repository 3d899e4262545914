"""The tables of a plan. The docstrings of the keys become the JSON Schema's descriptions."""

from typing import Annotated, Self

from pydantic import Field, SerializeAsAny, model_validator

from visado.plan.dataset_spec import Dataset
from visado.plan.fields import Confidence, GateOn, Number, Redacted, Section
from visado.plan.gate import Gate
from visado.plan.model_spec import ModelSpec, Reference
from visado.plan.rule_spec import Rule


class Settings(Section):
    title: str = "Model release check"
    """The report's title."""
    gate_on: GateOn = "bound"
    """Judge the confidence bound or the point estimate."""
    confidence: Confidence = 0.95
    """Two-sided level of every interval."""
    seed: Annotated[int, Field(strict=True, ge=0, lt=2**32)] = 42
    """Seeds folds, bootstraps and samples."""
    sequential: bool = False
    """Stop reading a dataset once every limit on it is decided."""
    show_images: bool = False
    """Embed thumbnails and overlays of your images in the report."""
    diagnose: bool = True
    """After a failure, try the usual causes on a small sample."""
    input_cache_mb: Annotated[Number, Field(ge=0)] = 0
    """Keep up to this many megabytes of resized inputs, so that a new export skips decoding."""
    scheduler: Annotated[str | None, Redacted] = None
    """Address of a Dask scheduler whose workers share the data path."""


class Statements(Section):
    intended_use: str | None = None
    """What the model is for."""
    population: str | None = None
    """Whom or what it is used on."""
    reference_standard: str | None = None
    """How the labels were made."""
    known_limitations: str | None = None
    """What it is known not to do."""


class Plan(Section):
    visado: Settings
    model: ModelSpec = Field(default_factory=ModelSpec)
    references: dict[str, Reference] = Field(default_factory=dict)
    datasets: dict[str, Dataset] = Field(default_factory=dict)
    rules: dict[str, Rule] = Field(default_factory=dict)
    gates: dict[str, SerializeAsAny[Gate]] = Field(default_factory=dict)
    evidence: Statements = Field(default_factory=Statements)

    @model_validator(mode="after")
    def _code_runs_here(self) -> Self:
        keys = [key for spec in (self.model, *self.references.values()) for key in spec.code]
        if keys and self.visado.scheduler:
            raise ValueError(
                f"the code under `{keys[0]}` cannot run on Dask workers, which may hold an older copy of it "
                "or of what it reads; remove `scheduler`"
            )
        return self

    def spec(self, reference: str | None) -> ModelSpec:
        """The reference of that name, or the candidate for None."""
        return self.model if reference is None else self.references[reference]
