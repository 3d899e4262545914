"""The keys of a dataset."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from visado.plan.fields import Label, Location, Section


class Dataset(Section):
    role: Literal["calibration", "test", "training"] = "test"
    """Only a test dataset gives held-out figures."""
    images: Location | None = None
    """A folder. Without `labels`: one sub-folder per class, or unlabelled."""
    labels: Location | None = None
    """A CSV, TSV or xlsx table, or a text list of `path label` lines."""
    id: str | None = None
    """The column of image ids. Default: the first."""
    label: str | None = None
    """The column of labels. Default: the second of a table with two."""
    positive: tuple[Label, ...] = ()
    """Labels that should be flagged."""
    negative: tuple[Label, ...] = ()
    """Labels that should not."""
    ungradable: tuple[Label, ...] = ()
    """Labels that say the truth is unknown."""
    group: str | None = None
    """The column of patients. A group shares a fold and a bootstrap draw."""
    unit: Literal["image", "group"] = "image"
    """With "group", decide once per group: positive if any of its images is."""
    predictions: Location | None = None
    """Stored outputs, in place of a model and images."""
    boxes: Location | None = None
    """A folder of YOLO labels, or a COCO JSON file."""
    exclude: dict[str, Annotated[str, Field(min_length=1)]] = Field(default_factory=dict)
    """Image ids to leave out, each with its reason."""

    @property
    def is_binary(self) -> bool:
        return bool(self.positive) or (self.boxes is not None and self.labels is None)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.images is None and self.predictions is None:
            raise ValueError("give `images` or `predictions`")
        if self.images is None and self.labels is None:
            raise ValueError("`predictions` need `labels` or `images`, which say what must be present")
        if bool(self.positive) != bool(self.negative):
            raise ValueError("give both `positive` and `negative`: together they cover every label")
        if self.unit == "group" and self.group is None:
            raise ValueError('unit = "group" needs `group`, the column that names each image\'s group')
        if self.labels is None and (self.id or self.label or self.group):
            raise ValueError("`id`, `label` and `group` name columns of `labels`, which is missing")
        return self
