"""What a model is for. All that differs between a classifier, a detector and the rest is asked here."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from visado.datasets.cases import Cases
from visado.datasets.reading import read_cases
from visado.images.placement import Framing
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec
from visado.plan.rule_spec import Rule
from visado.plan.validate import require_binary
from visado.stats.metric import Metric
from visado.tasks.flagging import Flagged, Screen
from visado.tasks.outputs import Outputs
from visado.tasks.question import Answers, Asked, Material, Question
from visado.tasks.raw import Probes, Raw, Shape
from visado.tasks.reviewing import FlagReview, Review
from visado.tasks.tallier import Tallier

T = TypeVar("T", bound=Outputs)
ONE_SIDED_SHARE = 0.9  # Of the images, that get one answer from a model which is `one_sided`.


@dataclass(frozen=True)
class Remedy:
    """A usual cause of a bad export, with the change that would undo it."""

    cause: str
    model: dict[str, Any] = field(default_factory=dict)  # Keys of [model] to set.
    preprocess: dict[str, Any] = field(default_factory=dict)  # Keys of [model.preprocess].
    repair: Callable[[Any], Outputs] | None = None  # Applied to the outputs as they are, instead.
    fix: str = "Set these keys in the plan."


class Task(ABC, Generic[T]):
    """A task bound to one model's keys. A result is the array that `decode` gives for one image."""

    name: ClassVar[str]
    noun: ClassVar[str]
    layouts: ClassVar[tuple[str, ...]]  # The values of `output`.
    outputs: ClassVar[type[Outputs]]
    questions: ClassVar[tuple[Question, ...]]  # Models are ranked on the first.
    needs_rule: ClassVar[bool] = False  # It decides nothing without a threshold.
    usual_tau: ClassVar[float | None] = None  # Where it decides by a threshold even without a rule.
    needs_classes: ClassVar[bool] = True
    scores_are_fractions: ClassVar[bool] = True  # Its scores, and so their differences, lie within 0 to 1.
    compares_scores: ClassVar[bool] = True  # False where `differences` sees only what was decided.
    truth_key: ClassVar[str] = "labels"  # The key of a dataset that its figures need.
    labels_name_classes: ClassVar[bool] = True
    has_class_scores: ClassVar[bool] = False  # One output holds a score for each class, as Grad-CAM needs.
    export_limits: ClassVar[Mapping[str, float]] = {}  # Ceilings that `compare` sets beside the flip rate.
    overlap: ClassVar[str | None] = None  # The comparison's figure that is the mean of `overlaps`.

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec

    # The plan. Each `validate` raises a ValueError that names the key and the fix.

    @property
    def rule_classes(self) -> tuple[str, ...]:
        """The classes that a rule sets a threshold on."""
        return self.spec.counted_classes

    @property
    def gated_classes(self) -> tuple[str, ...]:
        """The classes that a per-class figure has an entry for."""
        return self.spec.counted_classes

    @property
    def screened(self) -> tuple[str | None, ...]:
        """The classes that are each a screening question. None stands for one about the whole image."""
        return (None,)

    @abstractmethod
    def validate(self) -> None: ...

    @abstractmethod
    def validate_dataset(self, dataset: Dataset) -> None: ...

    def validate_sides(self, dataset: Dataset) -> None:
        if bool(dataset.positive) != bool(dataset.negative):
            raise ValueError("give both `positive` and `negative`: together they cover every label")

    def validate_screened(self, name: str, dataset: Dataset) -> None:
        """For a dataset that thresholds are fitted or tuned on."""
        require_binary(name, dataset)

    @abstractmethod
    def validate_rule(self, rule: Rule) -> None: ...

    @abstractmethod
    def question(self, asked: Asked) -> Question: ...

    def validate_question(self, asked: Asked) -> None:
        """Whether the dataset can answer what a gate asks."""

    def why_not(self, metric: str, asked: Asked) -> str | None:
        """Why this gate cannot have a metric that the task has."""
        return None

    def settings(self) -> dict[str, str]:
        """Its own keys, as a report shows them."""
        return {}

    # The truth, and stored predictions.

    def read_cases(
        self, name: str, dataset: Dataset, columns: Sequence[str] = (), labelled: bool = True
    ) -> Cases:
        classes = self.spec.classes if self.labels_name_classes else ()
        return read_cases(name, dataset, self.spec, columns, labelled=labelled, label_classes=classes)

    def strata(self, cases: Cases) -> np.ndarray | None:
        """Each case's kind, by which cases are counted and fairly sampled. There are few kinds."""
        return cases.labels

    def read_predictions(self, path: Path, cases: Cases, excluded: Collection[str] = ()) -> T:
        """Only a task with a `tallier`, which reads them instead, may leave this out."""
        raise NotImplementedError

    def tallier(self, dataset: Dataset, cases: Cases) -> Tallier | None:
        """Where results are too large to keep. `blank` and `collect` then deal in its tallies."""
        return None

    def starter_ceilings(self, cases: Cases) -> dict[str, float]:
        """The limits of a first plan, for figures whose scale only the truth tells."""
        return {}

    def true_areas(self, dataset: Dataset, cases: Cases) -> np.ndarray | None:
        """For a first plan: the pixels of each class in each image, where the truth is masks."""
        return None

    # From raw outputs to results. Each raises a ModelError on outputs that are not what the plan says.

    @abstractmethod
    def select(self, raw: Raw) -> list[np.ndarray]:
        """The outputs that it reads, all finite."""

    @abstractmethod
    def decode(self, raw: Raw, framing: Framing, probes: Probes) -> np.ndarray: ...

    @abstractmethod
    def accept(self, result: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """The finite numbers that a user's `predict` gave for an image of this size, as a result."""

    def pack(self, result: np.ndarray) -> bytes:
        """For the cache, and for a cluster."""
        return result.tobytes()

    @abstractmethod
    def blank(self) -> np.ndarray:
        """A result that says nothing, in the type and trailing shape of all of them."""

    @abstractmethod
    def collect(self, results: Sequence[np.ndarray], sizes: np.ndarray) -> T:
        """`sizes` holds each image's width and height."""

    def as_cached(self) -> ModelSpec:
        """The keys to run under, where looser ones let `collect` serve several plans from one cache."""
        return self.spec

    @abstractmethod
    def raw_scores(self, raw: Raw) -> np.ndarray:
        """Before any threshold, so that a model that rightly finds nothing still shows that it looked."""

    def check_declared(self, answers: Sequence[Raw], probes: Probes) -> None:
        """What only several images show about the layout."""

    def place_alike(self, one: Raw, other: Raw, input_size: tuple[int, int], tolerance: float) -> bool:
        """Whether two outputs with the same scores put them in the same place, in input pixels."""
        return True

    @abstractmethod
    def count_classes(self, shapes: Mapping[str, Shape]) -> int | None:
        """By the shapes of a file's outputs: 0 if they leave doubt, None if they have room for any."""

    # Judging.

    @abstractmethod
    def screen(self, material: Material, min_area: float) -> Screen: ...

    def unservable(self, rule: Rule, outputs: T) -> str | None:
        """Why stored predictions cannot serve this rule, if they cannot."""
        return None

    @abstractmethod
    def differences(self, reference: T, candidate: T, other: ModelSpec) -> np.ndarray:
        """The largest score difference in each image. `other` is the reference's keys."""

    def overlaps(self, reference: T, candidate: T, other: ModelSpec) -> np.ndarray:
        """In each image, how well the two models' shapes coincide, from 0 to 1. NaN where none pair."""
        raise NotImplementedError

    def cut_alike(self, reference: T, candidate: T, tau: float) -> tuple[T, T, list[str]]:
        """Both, with allowance for what an export leaves out below `tau`; and that allowance in words."""
        return reference, candidate, []

    def one_sided(self, outputs: T) -> str | None:
        """What a model nearly always says, if agreeing with it therefore proves little."""
        return None

    def cut_behind(self, metric: Metric[Any], rule: Rule | None) -> str | None:
        """A key that drops outputs, in words, if it can change this figure."""
        return None

    def limitations(self, outputs: T, rules: Mapping[str, Rule]) -> Iterator[str]:
        yield from ()

    def review(self, answers: Answers[Any]) -> list[Review[Any]]:
        """How a person is shown its errors. Where each class is a question of its own, there is one each."""
        if isinstance(answers, Flagged):
            return [FlagReview(answers, self.screen(answers.material, 0).scores)]
        return [Review(answers)]

    # Explanations. The highest of `explained` is the score that a map explains.

    def explained(self, raw: Raw) -> np.ndarray:
        return self.raw_scores(raw)

    def explained_name(self, target: int) -> str:
        return self.spec.classes[target]

    def worth_explaining(self, cases: Cases) -> np.ndarray:
        return ~cases.ungradable

    def confident_errors(self, cases: Cases, outputs: T) -> tuple[str, np.ndarray]:
        """What to call them, and each case's confidence if it is one, or else 0."""
        return "", np.zeros(len(cases))

    # Diagnosis.

    def remedies(self) -> list[Remedy]:
        """Other ways to read the same raw outputs, the likeliest first."""
        return []

    def remedy_for(self, refusal: str) -> Remedy | None:
        """For outputs that `decode` refused with this message."""
        return None

    def implied(self) -> Mapping[str, Any]:
        """The values of keys that the layout gives where the plan is silent."""
        return {}

    def class_pairs(
        self, outputs: T, reference: T | None, cases: Cases
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The classes that the model gives, beside those of the reference or else of the labels."""
        yield from ()

    @abstractmethod
    def gist(self, outputs: T) -> np.ndarray:
        """One value an image, which a collapsed model repeats."""

    @abstractmethod
    def collapsed_to(self, gist: float, wanted: np.ndarray) -> str | None:
        """In words. None where these wanted decisions rightly get one answer."""
