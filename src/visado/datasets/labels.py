"""One label an image, from a column, a set of 0/1 columns or a class folder."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from visado.datasets.cases import Cases
from visado.datasets.listing import Listing, label_by_folder
from visado.datasets.meanings import ClassMap, LabelReader
from visado.datasets.one_hot import one_hot_labels
from visado.datasets.spelling import Vocabulary, fold, trim, unify
from visado.errors import DataError, some
from visado.plan.dataset_spec import Dataset

MOST_EXPLAINED = 10


def with_labels(
    name: str, dataset: Dataset, listing: Listing, cases: Cases, classes: Sequence[str], wanted: bool
) -> Cases:
    """`classes` are the model's, where labels name them. Unless `wanted`, there may be no labels."""
    if not classes:  # There `label_map` is for the boxes.
        dataset = dataset.model_copy(update={"label_map": {}})
    typed = _typed(name, dataset, listing, classes, wanted)
    if typed is None:
        return cases
    listing.require(typed, "label", "Fill it in, or list the image under `exclude`.")
    if not (classes or dataset.positive):
        typed = unify(typed)
    findings = {label: split_findings(label, dataset.separator) for label in dict.fromkeys(typed)}
    found = list(dict.fromkeys(part for parts in findings.values() for part in parts))
    reader = LabelReader(name, dataset, classes, listing.label_header, found)
    _check_disjoint(name, reader.positive, reader.negative, dataset.ungradable)
    meanings = reader.meanings() if classes else {}
    spelled = {part: known for part in found if (known := reader.spell(part))}
    if strange := [part for part in found if part not in spelled]:
        raise _unknown(listing, [findings[label] for label in typed], strange, reader)
    deciding = {
        label: _deciding(name, [spelled[part] for part in parts], reader.positive, dataset.ungradable)
        for label, parts in findings.items()
    }
    labels = np.array([deciding[label] for label in typed])
    indexes = {label for label in found if reader.is_index(label)}
    cases.note("labels read as class indexes from 0", sum(label in indexes for label in typed))
    for label, meant in meanings.items():
        if meant:
            one = meant[0] if len(meant) == 1 else f"not {reader.asked_about}"
            cases.note(f"label {label} read as {one}", int((labels == label).sum()))
    return replace(
        cases,
        labels=labels,
        positive=np.isin(labels, reader.positive) if reader.positive else None,
        ungradable=np.isin(labels, list(dataset.ungradable)),
        columns={key: labels if listing.is_label_column(key) else own for key, own in cases.columns.items()},
        meanings=meanings,
    )


def split_findings(label: str, separator: str | None) -> list[str]:
    parts = label.split(separator) if separator else [label]
    return list(filter(None, map(trim, parts))) or [label]


def _typed(
    name: str, dataset: Dataset, listing: Listing, classes: Sequence[str], wanted: bool
) -> list[str] | None:
    if not listing.is_table:
        labels = label_by_folder(listing).labels if wanted else None
        if labels is None and wanted and dataset.positive:
            raise DataError(
                f"{listing.source} has no class folders for `positive` and `negative`. Give `labels`."
            )
        return labels
    if listing.labels is not None or not (wanted or dataset.positive):
        return listing.labels
    by_name = ClassMap(name, classes, dataset.label_map)
    stated = Vocabulary([*dataset.positive, *dataset.negative, *dataset.ungradable])
    labels = one_hot_labels(
        listing,
        lambda header: by_name.of_header(header) or stated.find(header),
        classes or [*dataset.positive, *dataset.negative],
    )
    if labels is None and (dataset.positive or listing.spare_columns()):
        raise DataError(
            f"{listing.source}: say which column holds the labels with `label`, or head a 0/1 column with "
            f"each class. It has: {some(listing.spare_columns().values(), 30) or 'only the ids'}"
        )
    return labels


def _check_disjoint(name: str, *sides: Sequence[str]) -> None:
    labels = [label for side in sides for label in set(map(fold, side))]
    if shared := sorted({label for label in labels if labels.count(label) > 1}):
        raise DataError(
            f"datasets.{name}: {some(shared)} is in two of `positive`, `negative` and `ungradable`."
        )


def _deciding(name: str, findings: list[str], positive: Sequence[str], ungradable: Sequence[str]) -> str:
    """Of an image's findings: a positive one, or else one that leaves its truth unknown."""
    if not positive and len(set(findings)) > 1:
        raise DataError(
            f"datasets.{name}: an image has the findings {some(findings)}. Say which should be flagged with "
            '`positive` and `negative`, or set task = "multi-label" under [model].'
        )
    return min(findings, key=lambda label: (label not in positive, label not in ungradable))


def _unknown(
    listing: Listing, findings: list[list[str]], strange: list[str], reader: LabelReader
) -> DataError:
    allowed, kind = Vocabulary(reader.allowed), "label" if listing.is_table else "class folder"
    faults = [
        f"  {listing.where(at for at, own in enumerate(findings) if label in own)}: "
        + allowed.why_not(kind, label)
        for label in strange[:MOST_EXPLAINED]
    ]
    if len(strange) > MOST_EXPLAINED:
        faults.append(f"  and {len(strange) - MOST_EXPLAINED} more")
    if reader.positive:
        fix = "Correct them, or add them to `positive`, `negative` or `ungradable`."
    else:
        fix = (
            "Correct them, or give the class of each in `label_map`. To judge whether the model flags them, "
            "list the labels under `positive` and `negative`."
        )
    if any("|" in label for label in strange):
        fix += ' If a cell lists several findings, set separator = "|".'
    return DataError("\n".join([f"{listing.source} has labels that the plan lacks:", *faults, fix]))
