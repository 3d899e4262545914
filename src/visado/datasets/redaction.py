"""A plan's free text without the ids, groups and paths that it may name, since the report prints it."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from typing import TypeVar

from visado.datasets.files import IMAGE_SUFFIXES, split_suffix
from visado.datasets.ids import id_key
from visado.datasets.reading import list_dataset
from visado.datasets.spelling import fold, tidy, trim
from visado.datasets.subjects import groups_outside_table
from visado.errors import DataError
from visado.plan.fields import Section
from visado.plan.schema import Plan, Statements

S = TypeVar("S", bound=Section)
Masks = Mapping[str, str]  # Private text, folded, to what is printed in its place.

WITHHELD = "[withheld: datasets.{} cannot be listed, so its ids cannot be masked]"

_TOKEN = re.compile(r"[^\W\d_]+|\d+|\S")
_COUNT = re.compile(r"(0|[1-9]\d{0,2})?")
_EVERYDAY = re.compile(r"\D{1,2}|[1-9]\d{3}")  # In prose, such as "a" or a year.
_WORD = r"""[^\s/\\,;()"]+"""
_NAME = rf"{_WORD}(?: {_WORD}){{0,3}}"
_EXTENSION = r"\.[a-z]\w{1,6}\b"
_ROOTED_PATH = re.compile(
    r"(?<![\w/\\.])(?!https?:)(?:[a-z]\w+:///?|[a-z]:[/\\]+|\\\\|(?:~\w*|\.\.?)[/\\]|/(?=[^\W\d]))"
    r"(?!(?<=</)\w+>)"  # A closing tag is no path.
    rf"(?:{_NAME}[/\\]+)*(?:{_NAME}{_EXTENSION}|{_WORD}(?<![.:'])|)",
    re.I,
)
_OTHER_PATH = re.compile(rf"""https?://\S*[\w/]|(?<![^\s,;("])(?:{_WORD}[/\\]+)+{_WORD}{_EXTENSION}""", re.I)
_IMAGE_FILE = re.compile(
    rf"(?<![\w.\[\]/\\-])[\w.\[\]/\\-]+(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})\b", re.I
)


def redacted(plan: Plan) -> Plan:
    """Every dataset is listed, whether or not a gate reads it."""
    prose = [(plan.visado, "title"), *((plan.evidence, key) for key in Statements.model_fields)]
    prose += [(gate, key) for gate in plan.gates.values() for key in ("requirement", "rationale")]
    texts = [getattr(section, key) or "" for section, key in prose if key in section.model_fields_set]
    texts += [reason for dataset in plan.datasets.values() for reason in dataset.exclude.values()]
    if not texts:
        return plan
    masks, unlisted = _masks(plan, _folded(" ".join(texts)))
    in_prose = {text: mask for text, mask in masks.items() if not _EVERYDAY.fullmatch(text)}

    def masked(section: S) -> S:
        own = {key: getattr(section, key) for holder, key in prose if holder is section}
        return section.model_copy(update={key: _mask(text, in_prose) for key, text in own.items() if text})

    def reason(text: str) -> str:
        return (
            WITHHELD.format(unlisted[0]) if unlisted else _OTHER_PATH.sub("[path]", _mask(tidy(text), masks))
        )

    datasets = {
        name: dataset.model_copy(
            update={"exclude": {key: reason(why) for key, why in dataset.exclude.items()}}
        )
        for name, dataset in plan.datasets.items()
    }
    gates = {name: masked(gate) for name, gate in plan.gates.items()}
    sections = {"visado": masked(plan.visado), "evidence": masked(plan.evidence)}
    return plan.model_copy(update={**sections, "gates": gates, "datasets": datasets})


def _masks(plan: Plan, typed: str) -> tuple[Masks, list[str]]:
    """The ids and groups that occur in `typed`, and the datasets that cannot be listed."""
    masks: dict[str, str] = {}
    unlisted = []
    for name in plan.datasets:
        try:
            masks |= {text: mask for text, mask in _private(plan, name) if text in typed}
        except DataError:  # A gate that reads the dataset reports why.
            unlisted.append(name)
    return {text: mask for text, mask in masks.items() if not _COUNT.fullmatch(text)}, unlisted


def _private(plan: Plan, name: str) -> Iterator[tuple[str, str]]:
    dataset = plan.datasets[name]
    listing = list_dataset(name, dataset, plan.model.classes)
    for group in {*(listing.groups or ()), *groups_outside_table(dataset, listing.ids)}:
        yield _folded(group), "[group]"
    for image in listing.ids:
        stem = split_suffix(fold(id_key(image)))[0]
        yield from ((stem, "[image]"), (stem.rpartition("/")[2], "[image]"))


def _folded(text: str) -> str:
    return fold(text).replace("\\", "/")


def _mask(text: str, masks: Masks) -> str:
    """Replace the longest private text at each token. It may span several, as "left eye 12" does."""
    text = _ROOTED_PATH.sub("[path]", trim(text))
    tokens, longest = list(_TOKEN.finditer(text)), max(map(len, masks), default=0)
    ends = [token.end() for token in tokens]
    pieces, done = [], 0
    for at, token in enumerate(tokens):
        if (start := token.start()) < done:
            continue
        for end in reversed(ends[at : bisect_right(ends, start + 2 * longest)]):  # Spaces may be doubled.
            if mask := masks.get(_folded(text[start:end])):
                pieces += [text[done:start], mask]
                done = end
                break
    return _IMAGE_FILE.sub("[image]", "".join(pieces) + text[done:])
