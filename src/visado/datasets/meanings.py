"""Which of the model's classes a dataset's label stands for. Where that is in doubt, the plan must say."""

import json
import re
from collections.abc import Mapping, Sequence

from visado.datasets.spelling import Vocabulary, as_answer, as_number, fold_header
from visado.errors import DataError, some
from visado.plan.dataset_spec import Dataset

Meanings = dict[str, list[str]]  # A label, to the classes that an image with it may be of.

_PAIRS = (("negative", "positive"), ("no", "yes"), ("false", "true"))


class ClassMap:
    """The model's classes, found by their own names or through the dataset's `label_map`."""

    def __init__(self, name: str, classes: Sequence[str], label_map: Mapping[str, str]) -> None:
        self.classes = Vocabulary(classes)
        self._labels = Vocabulary(label_map)
        self._targets = []
        for target in label_map.values():
            if (position := self.classes.position(target)) is None:
                raise DataError(f"datasets.{name}.label_map: {self.classes.why_not('class', target)}")
            self._targets.append(position)

    def position(self, label: str) -> int | None:
        mapped = self._labels.position(label)
        return self.classes.position(label) if mapped is None else self._targets[mapped]

    def find(self, label: str) -> str | None:
        position = self.position(label)
        return None if position is None else self.classes.names[position]

    def of_header(self, header: str) -> str | None:
        """The class that a column is about, such as `Melanoma` or `is_melanoma`."""
        wanted = {folded := fold_header(header), re.sub("^(is|has)_", "", folded)}
        fitting = [name for name in (*self._labels.names, *self.classes.names) if fold_header(name) in wanted]
        return self.find(header) or (self.find(fitting[0]) if len(fitting) == 1 else None)


class LabelReader:
    """Labels that are classes take the class's name. Others keep the plan's spelling, and have `meanings`."""

    def __init__(
        self, name: str, dataset: Dataset, classes: Sequence[str], header: str, found: Sequence[str]
    ) -> None:
        """`header` is that of the label column, and `found` are the distinct labels."""
        self._name = name
        self.map = ClassMap(name, classes, dataset.label_map)
        self._unsure, self._mapped = Vocabulary(dataset.ungradable), Vocabulary(dataset.label_map)
        stated = [*dataset.positive, *dataset.negative]
        gradable = stated or [label for label in found if self._unsure.find(label) is None]
        numbers = [n for n in map(as_number, gradable) if n is not None]
        about = None if as_number(header) is not None else self.map.of_header(header)
        self.asked_about = about if all(number <= 1 for number in numbers) else None
        self.by_index = (
            about is None
            and all(as_number(label) is None for label in (*classes, *dataset.label_map))
            and (not stated or all(number in range(len(classes)) for number in numbers))
        )
        self._indexes = Vocabulary(classes, indexed=self.by_index)
        self.positive, self.negative = (
            [self._as_class(label) or label for label in side]
            for side in (dataset.positive, dataset.negative)
        )
        self._stated = Vocabulary(self.positive + self.negative)
        self.allowed = [*(self._stated.names or [*classes, *dataset.label_map]), *dataset.ungradable]
        if header and self.by_index and len(classes) > 2 and sorted(map(str, stated)) == ["0", "1"]:
            raise DataError(
                f"datasets.{name}: 0 and 1 in the column {header!r} could be no and yes, or the first two of "
                f"the model's {len(classes)} classes. If the column asks about one class, name that: "
                f'label_map = {{ {json.dumps(header)} = "CLASS" }}. Otherwise write the names of the classes '
                "in `positive` and `negative`."
            )

    def spell(self, label: str) -> str | None:
        """None for a label that the plan lacks."""
        named = self._as_class(label)
        if unsure := self._unsure.find(label) or self._unsure.find(named or label):
            return unsure
        if self._stated.names:
            return self._stated.find(named or label) or self._stated.find(self.map.find(label) or label)
        if not self.map.classes.names:
            return label
        answer = as_answer(label) if self.asked_about else None
        return named or self._mapped.find(label) or (None if answer is None else str(int(answer)))

    def is_index(self, label: str) -> bool:
        return self.map.find(label) is None and self._indexes.find(label) is not None

    def meanings(self) -> Meanings:
        """Of the labels that are no class's own name."""
        classes = self.map.classes.names
        labels = self._stated.names or [*self._mapped.names, *(["0", "1"] if self.asked_about else [])]
        meant = {label: self._classes_of(label) for label in labels}
        if self.positive:
            self._refuse_several_classes()
            if len(classes) == 2:
                meant |= self._by_side(meant)
            self._check_sides(meant)
        return {label: own for label, own in meant.items() if own != [label]}

    def _as_class(self, label: str) -> str | None:
        return None if self._mapped.find(label) else self._indexes.find(label)

    def _classes_of(self, label: str) -> list[str]:
        if named := self.map.find(label):
            return [named]
        if self.asked_about is None:
            return []
        answer = label in self.positive if as_answer(label) is None else as_answer(label)
        return [name for name in self.map.classes.names if (name == self.asked_about) == answer]

    def _by_side(self, meant: Meanings) -> Meanings:
        """With two classes, one label that has a class settles those of all the others."""
        first, second = self.map.classes.names
        flagged = {name for label in self.positive for name in meant[label]}
        flagged |= {first if name == second else second for label in self.negative for name in meant[label]}
        if not flagged and _is_negation(first, second):
            flagged = {second}
        if len(flagged) != 1:
            return {}
        cleared = {first, second} - flagged
        return {label: [*(flagged if label in self.positive else cleared)] for label in meant}

    def _refuse_several_classes(self) -> None:
        for label in self._stated.names:
            parts = {self.map.find(part) for part in re.split("[|;,+]", label)} - {None}
            if len(parts) > 1 and self.map.find(label) is None:
                raise DataError(
                    f"datasets.{self._name}: the label {label!r} names several of the model's classes, but a "
                    'classifier chooses one. If it scores each on its own, set task = "multi-label" under '
                    "[model], and `separator` here."
                )

    def _check_sides(self, meant: Meanings) -> None:
        classes = self.map.classes
        if lost := [label for label in self.positive if not meant[label]]:
            pairs = ", ".join(f'{json.dumps(label)} = "CLASS"' for label in lost[:10])
            raise DataError(
                f"datasets.{self._name}.positive: {classes.why_not('class', lost[0])}\n"
                f"If these labels are the dataset's own, give the class of each: label_map = {{ {pairs} }}"
            )
        sides = [{name for label in side for name in meant[label]} for side in (self.positive, self.negative)]
        if shared := sorted(sides[0] & sides[1]):
            raise DataError(
                f"datasets.{self._name}: labels in both `positive` and `negative` stand for the class "
                f"{some(shared)}, so the model cannot tell them apart. Correct them, or `label_map`."
            )


def _is_negation(first: str, second: str) -> bool:
    first, second = fold_header(first), fold_header(second)
    return (first, second) in _PAIRS or bool(re.fullmatch(f"(no|non|not)_?{re.escape(second)}", first))
