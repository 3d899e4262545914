"""predictions.csv: a row for each image, with its real id, its label, its scores and each gate's decision."""

import numpy as np
import pandas as pd

from visado.evidence import views
from visado.evidence.store import Store
from visado.exhibits.text import spreadsheet_text
from visado.inference.passes import Source
from visado.review.sections import GateErrors

COLUMNS = ["dataset", "id", "case", "group", "label"]
MOST_SCORE_COLUMNS = 100  # With more, only the highest score is given.


def predictions_table(store: Store, sections: list[GateErrors]) -> str:
    whole = [section for section in sections if section.sources[-1].sample is None]
    tables = [
        _of_dataset(
            store, name, [own for own in whole if own.dataset == name and not own.sources[-1].perturbation]
        )
        for name in store.known_cases
        if store.has(Source(name))
    ]
    table = pd.concat(tables) if tables else pd.DataFrame(columns=COLUMNS)
    return table.rename(columns=spreadsheet_text).to_csv(index=False, lineterminator="\r\n")


def _of_dataset(store: Store, dataset: str, sections: list[GateErrors]) -> pd.DataFrame:
    cases, outputs, classes = store.cases(dataset), store.outputs(Source(dataset)), store.plan.model.classes
    blank = [""] * len(cases)
    named = (
        [dataset] * len(cases),
        cases.ids,
        views.case_names(store, dataset),
        blank if cases.groups is None else cases.groups,
        blank if cases.labels is None else cases.labels,
    )
    columns = {name: _as_text(np.array(values, object)) for name, values in zip(COLUMNS, named, strict=True)}
    scores = (
        {"highest": outputs.top_scores()} if len(classes) > MOST_SCORE_COLUMNS else outputs.by_image(classes)
    )
    columns |= {f"score: {name}": values for name, values in scores.items()}
    for section in sections:
        for part in section.parts:
            unit_of, finding = part.reviews[-1].material.cohort.unit_of, part.reviews[-1].finding
            heading = ", ".join(section.gates) + (f" / {finding}" if finding else "")
            for review, source in zip(part.reviews, section.sources, strict=True):
                decisions = np.array([review.decision(unit) for unit in range(len(part.kinds))], object)
                whose = f" ({source.reference})" if source.reference else ""
                columns[f"decision: {heading}{whose}"] = _as_text(decisions)[unit_of]
            columns[f"error: {heading}"] = part.kinds[unit_of]
    return pd.DataFrame(columns)


def _as_text(values: np.ndarray) -> np.ndarray:
    codes, distinct = pd.factorize(values)
    return np.array([spreadsheet_text(str(value)) for value in distinct], object)[codes]
