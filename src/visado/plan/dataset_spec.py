"""The keys of a dataset."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, model_validator

from visado.plan.class_names import ClassNames
from visado.plan.data_yaml import read_split, yaml_files
from visado.plan.fields import Label, Location, Number, Section


class Dataset(Section):
    role: Literal["calibration", "test", "training"] = "test"
    """Only a test dataset gives held-out figures."""
    data: Location | None = None
    """An Ultralytics data.yaml, or its folder. It gives `images`, `boxes` and `box_classes`."""
    split: str | None = None
    """Which split of `data`. Default: by the role, test or else val, val, or train."""
    images: Location | None = None
    """A folder. Without `labels`: one sub-folder per class, or unlabelled."""
    labels: Location | None = None
    """A CSV, TSV or xlsx table, or a text list of `path label` lines."""
    id: str | None = None
    """The column of image ids. Default: the first."""
    label: str | None = None
    """The column of labels. Default: the second of a table with two, or a 0/1 column for each class."""
    separator: Annotated[str, Field(min_length=1)] | None = None
    """Stands between the findings in a label that lists several."""
    label_map: dict[str, Label] = Field(default_factory=dict)
    """The model's class for each label, class folder or class of boxes that is named otherwise."""
    positive: tuple[Label, ...] = ()
    """Labels that should be flagged."""
    negative: tuple[Label, ...] = ()
    """Labels that should not."""
    ungradable: tuple[Label, ...] = ()
    """Labels that say the truth is unknown."""
    leave_out_ungradable: bool = False
    """Judge the gradable cases only, not the worst case. It needs a gate with a `min` on coverage."""
    graders: tuple[Location, ...] = ()
    """The label tables of the people behind `labels`. The data check measures their agreement."""
    subgroups: tuple[str, ...] = ()
    """Columns of `labels`, such as sex and site, by which the report counts the population."""
    bands: dict[str, Annotated[tuple[Number, ...], Field(min_length=1)]] = Field(default_factory=dict)
    """For a column of numbers in `subgroups` or `by`: where each band after the first begins."""
    group: str | None = None
    """The column of patients. A group shares a fold and a bootstrap draw."""
    group_pattern: str | None = None
    """In place of `group`: a regular expression whose parentheses find the patient in an image's id."""
    group_dicom: str | None = None
    """In place of `group`: the DICOM tag that names the patient, such as "PatientID"."""
    independent: bool = False
    """Declares that no two images show one subject, where the data suggests that some do."""
    unit: Literal["image", "group"] = "image"
    """With "group", decide once per group: positive if any of its images is."""
    predictions: Location | None = None
    """Stored outputs, in place of a model and images."""
    boxes: Location | None = None
    """A COCO JSON file, a table of boxes, or a folder of YOLO or Pascal VOC files."""
    box_classes: ClassNames = ()
    """What the numbers in YOLO labels stand for. Default: a list beside them, or the model's classes."""
    box_points: Literal["polygon", "keypoints"] | None = None
    """What the long lines of YOLO labels hold, where the files leave doubt."""
    masks: Location | None = None
    """For a segmenter: a folder of images of class indexes, named like the images."""
    mask_suffix: Annotated[str, Field(min_length=1)] | None = None
    """What a mask's name adds to its image's, such as "_mask"."""
    void: Annotated[int, Field(ge=0, lt=2**16, strict=True)] | None = None
    """The value in a mask of pixels that are not judged, such as 255."""
    complete_results: bool = False
    """Declares that the model ran on every image, so that one with no COCO result has no detection."""
    bit_depth: Annotated[int, Field(ge=8, le=16, strict=True)] | None = None
    """How many bits its 16-bit PNG and TIFF files use. Default: what their brightest value shows."""
    exclude: dict[str, Annotated[str, Field(min_length=1)]] = Field(default_factory=dict)
    """Image ids to leave out, each with its reason."""

    @property
    def is_binary(self) -> bool:
        return bool(self.positive) or (self.boxes is not None and self.labels is None)

    @property
    def has_groups(self) -> bool:
        return (self.group, self.group_pattern, self.group_dicom) != (None, None, None)

    @model_validator(mode="before")
    @classmethod
    def _with_data_yaml(cls, table: Any, info: ValidationInfo) -> Any:
        folder = (info.context or {}).get("folder")  # An archived plan has the keys spelled out.
        if folder is None or not isinstance(table, dict) or not isinstance(table.get("data"), str):
            return table
        if "images" in table or "boxes" in table:
            raise ValueError("`data` gives `images` and `boxes`; leave those out")
        path = Path(folder, Path(table["data"]).expanduser())
        split = read_split(path, table.get("split") and str(table["split"]), str(table.get("role")))
        points = "keypoints" if split.has_keypoints else "polygon"
        found = {"images": split.images, "boxes": split.labels, "box_classes": split.classes}
        return found | {"split": split.name, "box_points": points} | table

    @model_validator(mode="after")
    def _needs_its_source(self) -> Self:
        if any(path and path.is_file() and yaml_files(path) for path in (self.images, self.labels)):
            raise ValueError("a data.yaml belongs under `data`, in place of `images` and `labels`")
        needs = {"split": "data", "separator": "labels", "box_classes": "boxes", "box_points": "boxes"}
        needs |= {"complete_results": "boxes", "mask_suffix": "masks", "void": "masks"}
        for key, source in needs.items():
            is_set = getattr(self, key) != type(self).model_fields[key].default  # `void` may be 0.
            if is_set and getattr(self, source) is None:
                raise ValueError(f"`{key}` describes `{source}`, which is missing")
        return self

    @model_validator(mode="after")
    def _names_its_subjects_once(self) -> Self:
        if sum(map(bool, (self.group, self.group_pattern, self.group_dicom, self.independent))) > 1:
            raise ValueError("give only one of `group`, `group_pattern`, `group_dicom` and `independent`")
        if self.group_dicom is not None and self.images is None:
            raise ValueError("`group_dicom` needs `images`, the DICOM files")
        try:
            re.compile(self.group_pattern or "")
        except re.error as error:
            raise ValueError(f"`group_pattern` is not a regular expression: {error}") from None
        if self.bit_depth and self.images is None:
            raise ValueError("`bit_depth` describes `images`, which is missing")
        return self

    @model_validator(mode="after")
    def _describes_its_population(self) -> Self:
        if self.subgroups and self.labels is None:
            raise ValueError("`subgroups` names columns of `labels`, which is missing")
        for column, cuts in self.bands.items():
            if list(cuts) != sorted(set(cuts)):
                raise ValueError(f"the `bands` of {column} must rise, such as [40, 60]")
        return self

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        is_list_of_ids = self.role == "training" and self.labels is not None
        if self.images is None and self.predictions is None and not is_list_of_ids:
            raise ValueError("give `images` or `predictions`; a training set may be only `labels`, its ids")
        if self.leave_out_ungradable and not self.ungradable:
            raise ValueError("`leave_out_ungradable` needs `ungradable`, the labels to leave out")
        if self.images is None and self.labels is None and self.masks is None:
            raise ValueError("`predictions` need `labels` or `images`, which say what must be present")
        if self.unit == "group" and not self.has_groups:
            raise ValueError('unit = "group" needs `group`, the column that names each image\'s group')
        if self.labels is None and (self.id or self.label or self.group):
            raise ValueError("`id`, `label` and `group` name columns of `labels`, which is missing")
        return self
