"""The task of a model that gives every pixel one class."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from visado.datasets.cases import Cases
from visado.datasets.mask_folders import with_masks
from visado.datasets.reading import list_cases
from visado.errors import some
from visado.images.masks import write_mask
from visado.images.placement import Framing
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec
from visado.plan.rule_spec import Rule
from visado.tasks.flagging import Screen
from visado.tasks.question import Answers, Asked, Material, Question
from visado.tasks.raw import Probes, Raw, Shape
from visado.tasks.reviewing import Review
from visado.tasks.segmentation import class_maps
from visado.tasks.segmentation.counting import MaskTallier
from visado.tasks.segmentation.marking import MARKING, Marked, disagreement
from visado.tasks.segmentation.mask_review import MaskReview
from visado.tasks.segmentation.tallies import Tallies, blank_tallies
from visado.tasks.tallier import Tallier
from visado.tasks.task import ONE_SIDED_SHARE, Task

NO_RULE = "a segmenter gives each pixel the class with the highest score, and takes no rule"
OTHER_TASKS_KEYS = ("positive", "boxes", "label_map", "separator")


class Segmentation(Task[Tallies]):
    """A result is a mask of the original image. It is tallied, and `collect` takes the tallies."""

    name = "segmentation"
    noun = "segmenter"
    layouts = ("labels", "logits", "probabilities")
    outputs = Tallies
    questions = (MARKING,)
    labels_name_classes = False
    compares_scores = False
    truth_key = "masks"

    def validate(self) -> None:
        if len(self.spec.classes) < 2 or not self.gated_classes:
            raise ValueError(
                'a segmenter has two classes or more, such as ["background", "lesion"], '
                "and not all of them in `ignore`"
            )

    def validate_dataset(self, dataset: Dataset) -> None:
        for key in filter(dataset.__getattribute__, OTHER_TASKS_KEYS):
            raise ValueError(f"a segmenter's truth is `masks`, a folder of index images; remove `{key}`")
        if dataset.label and not dataset.ungradable:
            raise ValueError(
                "a segmenter reads `label` only to find the `ungradable`; give those, or remove it"
            )
        if dataset.unit == "group":
            raise ValueError(
                "a segmenter is judged by image, and intervals keep groups together; remove `unit`"
            )
        if dataset.void is not None and dataset.void < len(self.spec.classes):
            raise ValueError(
                f"void = {dataset.void} is the index of the class {self.spec.classes[dataset.void]!r}; "
                "give void pixels a value of their own, such as 255"
            )

    def validate_rule(self, rule: Rule) -> None:
        raise ValueError(NO_RULE)

    def question(self, asked: Asked) -> Question:
        return MARKING

    def validate_question(self, asked: Asked) -> None:
        if asked.needs_labels and asked.dataset.masks is None:
            raise ValueError(
                f"datasets.{asked.name} needs `masks`, a folder of index images named like the images"
            )

    def limitations(self, outputs: Tallies, rules: Mapping[str, Rule]) -> Iterator[str]:
        if self.spec.ignore:
            yield f"These classes have no entry, and count in no mean: {some(self.spec.ignore, 30)}."
        records = outputs.records[outputs.records["graded_pixels"] > 0]
        pixels = (records["width"] * records["height"]).sum()
        if void := pixels - records["graded_pixels"].sum():
            yield f"{void / pixels:.2%} of the pixels are void, and are not judged."
        if unseen := records["graded_pixels"].sum() - records["predicted"].sum():
            yield f"The model gives no class to {unseen / pixels:.2%} of the pixels. They count as missed."

    def read_cases(
        self, name: str, dataset: Dataset, columns: Sequence[str] = (), labelled: bool = True
    ) -> Cases:
        cases, listing = list_cases(name, dataset, (), columns)
        return with_masks(name, dataset, listing, cases)

    def tallier(self, dataset: Dataset, cases: Cases) -> Tallier:
        return MaskTallier(self.spec, dataset, cases)

    def true_areas(self, dataset: Dataset, cases: Cases) -> np.ndarray:
        return np.array(list(map(MaskTallier(self.spec, dataset, cases).true_areas, range(len(cases)))))

    def select(self, raw: Raw) -> list[np.ndarray]:
        return class_maps.select(self.spec, raw)

    def decode(self, raw: Raw, framing: Framing, probes: Probes) -> np.ndarray:
        class_maps.refuse_second_sigmoid(self.spec, raw, probes)
        return (class_maps.probability_maps if self.spec.predict else class_maps.mask)(
            self.spec, raw, framing
        )

    def accept(self, result: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        return class_maps.accepted(self.spec, result, size)

    def pack(self, result: np.ndarray) -> bytes:
        return write_mask(result)

    def blank(self) -> np.ndarray:
        return blank_tallies(len(self.spec.classes))

    def collect(self, results: Sequence[np.ndarray], sizes: np.ndarray) -> Tallies:
        return Tallies(np.concatenate(results), self.spec.classes)

    def raw_scores(self, raw: Raw) -> np.ndarray:
        return class_maps.probabilities(self.spec, raw).ravel()

    def explained(self, raw: Raw) -> np.ndarray:
        """The share of the image that each class is expected to cover."""
        shares = class_maps.probabilities(self.spec, raw).mean(axis=(1, 2))
        return np.where(self.spec.is_counted, shares, 0)

    def count_classes(self, shapes: Mapping[str, Shape]) -> int:
        if self.spec.output == "labels":
            return 0
        sides = ((shape[1], shape[3]) for shape in shapes.values() if len(shape) == 4)
        counts = {max(min(filter(None, pair)), 2) for pair in sides if any(pair)}  # One plane is two classes.
        return counts.pop() if len(counts) == 1 else 0

    def screen(self, material: Material, min_area: float) -> Screen:
        raise NotImplementedError(NO_RULE)

    def review(self, answers: Answers[Any]) -> list[Review[Any]]:
        assert isinstance(answers, Marked)
        return [MaskReview(answers)]

    def differences(self, reference: Tallies, candidate: Tallies, other: ModelSpec) -> np.ndarray:
        return disagreement(reference, candidate, np.flatnonzero(self.spec.is_counted)).max(axis=1)

    def one_sided(self, outputs: Tallies) -> str | None:
        pixels = outputs.records["predicted"]
        is_flat = np.count_nonzero(pixels, axis=1) < 2
        if is_flat.mean() < ONE_SIDED_SHARE or len(set(pixels[is_flat].argmax(axis=1))) > 1:
            return None
        name = self.spec.classes[pixels[is_flat][0].argmax()]
        return f"marks only {name} on {is_flat.sum()} of {len(pixels)} images"

    def gist(self, outputs: Tallies) -> np.ndarray:
        """The class that fills the image, or else a number that no other image has."""
        pixels = outputs.records["predicted"]
        return np.where(
            np.count_nonzero(pixels, axis=1) < 2, pixels.argmax(axis=1), -1 - np.arange(len(pixels))
        )

    def collapsed_to(self, gist: float, wanted: np.ndarray) -> str | None:
        return f"marks only {self.spec.classes[int(gist)]}"
