"""The tables of a plan. The docstrings of the keys become the JSON Schema's descriptions."""

from typing import Annotated, Literal, Self

from pydantic import Field, SerializeAsAny, model_validator

from visado.plan.fields import Confidence, Count, Fraction, GateOn, Label, Location, Number, Redacted, Table
from visado.plan.gate import Gate

Output = Literal["yolo-end2end", "yolo-v8", "yolo-v5", "rt-detr", "detr", "logits", "probabilities"]
Resize = Literal["stretch", "letterbox", "center-crop"]
Filter = Literal["opencv-linear", "opencv-area", "opencv-cubic", "pillow-bilinear", "pillow-bicubic"]
BoxFormat = Literal["xyxy", "yxyx", "xywh", "cxcywh"]
Spread = Annotated[Number, Field(gt=0)]

SCREENING_CLASS = "positive"  # A classifier's one score for rules: the sum over its positive classes.


class Settings(Table):
    title: str = "Model release check"
    """The report's title."""
    gate_on: GateOn = "bound"
    """Judge the confidence bound or the point estimate."""
    confidence: Confidence = 0.95
    """Two-sided level of every interval."""
    seed: Annotated[int, Field(strict=True, ge=0, lt=2**32)] = 42
    """Seeds folds, bootstraps and samples."""
    show_images: bool = False
    """Embed thumbnails and overlays of your images in the report."""
    diagnose: bool = True
    """After a failure, try the usual causes on a small sample."""
    input_cache_mb: Annotated[Number, Field(ge=0)] = 0
    """Keep up to this many megabytes of resized inputs, so that a new export skips decoding."""
    scheduler: Annotated[str | None, Redacted] = None
    """Address of a Dask scheduler whose workers share the data path."""


class Preprocess(Table):
    resize: Resize
    """How an image is fitted to the model's input."""
    filter: Filter = "opencv-linear"
    """The interpolation. OpenCV and Pillow give different pixels."""
    channels: Literal["rgb", "bgr"] = "rgb"
    """The channel order that the model takes."""
    mean: tuple[Number, Number, Number] = (0, 0, 0)
    """Subtracted after scaling to 0..1, in the order of `channels`."""
    std: tuple[Spread, Spread, Spread] = (1, 1, 1)
    """Divides after the mean is subtracted."""
    size: tuple[Count, Count] | None = None
    """Height and width, for a model whose input size is dynamic."""
    crop_fraction: Annotated[Number, Field(ge=0.1, le=1)] = 1.0
    """For center-crop: the share of the short side that is kept (0.875 for 224 of 256)."""


class ModelSpec(Table):
    path: Location | None = None
    """An ONNX or TFLite file. Left out when every dataset brings predictions."""
    output: Output | None = None
    """The layout of the output. Default: what the file's metadata says."""
    output_name: str | None = None
    """Which output to read, where several would fit."""
    classes: tuple[Label, ...] = ()
    """Class names in the model's order. Default: the file's metadata."""
    ignore: tuple[Label, ...] = ()
    """Landmarks: they never make an image positive."""
    min_score: Fraction = 0.05
    """Detections below this are not kept."""
    iou: Fraction = 0.7
    """Overlap above which NMS drops a box, for raw heads."""
    box_format: BoxFormat | None = None
    """Default: that of `output`."""
    box_units: Literal["pixels", "fraction"] | None = None
    """Default: that of `output`."""
    providers: Annotated[tuple[str, ...], Field(min_length=1)] = ("CPUExecutionProvider",)
    """onnxruntime execution providers. Falling back from the first is an error."""
    preprocess: Preprocess | None = None

    @property
    def is_classifier(self) -> bool:
        return self.output in ("logits", "probabilities")

    @property
    def findings(self) -> tuple[str, ...]:
        """The classes that a rule sets a threshold on."""
        if self.is_classifier:
            return (SCREENING_CLASS,)
        return tuple(name for name in self.classes if name not in self.ignore)


class Reference(ModelSpec):
    predictions: Location | dict[str, Location] | None = None
    """Stored outputs in place of `path`: one file, or one per dataset."""


class Dataset(Table):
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


class Calibrate(Table):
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


class Rule(Table):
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

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.tau is None) == (self.calibrate is None):
            raise ValueError("give either `tau` or `calibrate`")
        return self


class Statements(Table):
    intended_use: str | None = None
    """What the model is for."""
    population: str | None = None
    """Whom or what it is used on."""
    reference_standard: str | None = None
    """How the labels were made."""
    known_limitations: str | None = None
    """What it is known not to do."""


class Plan(Table):
    visado: Settings
    model: ModelSpec = Field(default_factory=ModelSpec)
    references: dict[str, Reference] = Field(default_factory=dict)
    datasets: dict[str, Dataset] = Field(default_factory=dict)
    rules: dict[str, Rule] = Field(default_factory=dict)
    gates: dict[str, SerializeAsAny[Gate]] = Field(default_factory=dict)
    evidence: Statements = Field(default_factory=Statements)

    def seen_before(self, name: str) -> list[str]:
        """The other datasets whose images would make figures on this one optimistic."""
        roles = {"test": ("training", "calibration"), "calibration": ("training",)}.get(
            self.datasets[name].role, ()
        )
        rules = [rule for gate in self.gates.values() if gate.dataset == name for rule in gate.rules(self)]
        fitted_on = {rule.calibrate.on for rule in rules if rule.calibrate}
        return [
            key
            for key, other in self.datasets.items()
            if key != name and (other.role in roles or key in fitted_on)
        ]

    def spec(self, reference: str | None) -> ModelSpec:
        """The reference of that name, or the candidate for None."""
        return self.model if reference is None else self.references[reference]
