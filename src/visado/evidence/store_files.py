"""A study's per-case data as CSV files and back, without loss and without names."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import to_json

from visado.datasets.cases import Cases, TrueBoxes
from visado.evidence.study import Source, Study
from visado.plan.schema import Plan
from visado.report.exports import spreadsheet_text
from visado.tasks.classification.probabilities import Probabilities
from visado.tasks.detection.detections import Detections
from visado.tasks.outputs import Outputs
from visado.verdict.entries import Entry, Ledger

INDEX = "data/index.json"
CORNERS = ["x1", "y1", "x2", "y2"]
ROWS_AT_ONCE = 100_000

Files = dict[str, Iterator[bytes]]
Read = Callable[[str], bytes]


def study_files(study: Study, ledger: Ledger) -> Files:
    """Each file's content comes in pieces, so that millions of detections are never text all at once."""
    files: Files = {}
    index: dict[str, Any] = {"datasets": {}, "outputs": []}
    for number, (name, cases) in enumerate(study.known_cases.items(), 1):
        entry: dict[str, Any] = {
            "cases": f"data/cases-{number}.csv",
            "excluded": cases.excluded,
            "columns": list(cases.columns),
        }
        files[f"data/cases-{number}.csv"] = _cases_csv(cases, study.known_digests.get(name))
        if (boxes := cases.boxes) is not None:
            entry |= {"boxes": f"data/true-boxes-{number}.csv", "relative": boxes.relative}
            columns = {"case": boxes.case, "class": boxes.label, "crowd": boxes.crowd.astype(int)}
            files[f"data/true-boxes-{number}.csv"] = _numbers_csv(
                columns | dict(zip(CORNERS, boxes.box.astype(float).T, strict=True))
            )
        index["datasets"][name] = entry
    for number, (source, outputs) in enumerate(study.known_outputs.items(), 1):
        index["outputs"].append(source._asdict() | _add_outputs(files, outputs, number))
    index["measured"] = sorted(ledger.measured, key=str)
    index |= {"errors": ledger.errors, "problems": ledger.problems}
    files[INDEX] = iter([json.dumps(index, indent=1).encode()])
    files["data/observations.json"] = iter([to_json(study.observations, inf_nan_mode="null")])
    return files


def read_study(plan: Plan, read: Read) -> tuple[Study, Ledger]:
    index, study = json.loads(read(INDEX)), Study(plan)
    study.observations = json.loads(read("data/observations.json"))
    for name, entry in index["datasets"].items():
        table = pd.read_csv(io.BytesIO(read(entry["cases"])), dtype=object, na_filter=False)
        study.known_cases[name] = _read_cases(table, entry, read)
        if "sha256" in table:
            study.known_digests[name] = table["sha256"].tolist()
    for entry in index["outputs"]:
        perturbation = entry["perturbation"] and tuple(entry["perturbation"])
        source = Source(entry["dataset"], entry["reference"], perturbation, entry["sample"])
        study.known_outputs[source] = _read_outputs(entry, read)
    return study, Ledger({Entry(*entry) for entry in index["measured"]}, index["errors"], index["problems"])


def _cases_csv(cases: Cases, digests: list[str] | None) -> Iterator[bytes]:
    def text(values: np.ndarray | None) -> list[str] | None:
        return None if values is None else list(map(spreadsheet_text, values.tolist()))

    columns = {
        "case": range(len(cases)),
        "row": cases.rows.tolist(),
        "sha256": digests,
        "label": text(cases.labels),
        "positive": None if cases.positive is None else cases.positive.astype(int).tolist(),
        "ungradable": cases.ungradable.astype(int).tolist(),
        "group": None if cases.groups is None else pd.factorize(cases.groups)[0].tolist(),
        **{f"by {name}": text(values) for name, values in cases.columns.items()},
    }
    present = {name: values for name, values in columns.items() if values is not None}
    buffer = io.StringIO()
    csv.writer(buffer).writerows([list(present), *zip(*present.values(), strict=True)])
    yield buffer.getvalue().encode()


def _read_cases(table: pd.DataFrame, entry: Mapping[str, Any], read: Read) -> Cases:
    def text(column: str) -> np.ndarray:
        return np.array([value.removeprefix("'") for value in table[column]])

    def numbers(column: str) -> np.ndarray:
        return table[column].to_numpy().astype(int)

    boxes = None
    if "boxes" in entry:
        listed = _read_numbers(read(entry["boxes"]))
        case, label, crowd = (listed[column].to_numpy(int) for column in ("case", "class", "crowd"))
        boxes = TrueBoxes(case, label, listed[CORNERS].to_numpy(float), crowd.astype(bool), entry["relative"])
    return Cases(
        ids=table["row"].tolist(),
        rows=numbers("row"),
        paths=None,
        labels=text("label") if "label" in table else None,
        positive=numbers("positive").astype(bool) if "positive" in table else None,
        ungradable=numbers("ungradable").astype(bool),
        groups=text("group") if "group" in table else None,
        columns={name: text(f"by {name}") for name in entry["columns"]},
        boxes=boxes,
        excluded=entry["excluded"],
    )


def _add_outputs(files: Files, outputs: Outputs, number: int) -> dict[str, Any]:
    name, sizes = f"data/outputs-{number}.csv", f"data/sizes-{number}.csv"
    if isinstance(outputs, Probabilities):
        columns = {f"class {at}": values for at, values in enumerate(outputs.values.T)}
        files[name] = _numbers_csv({"case": np.arange(len(outputs.values))} | columns)
        return {"probabilities": name}
    columns = {"case": outputs.case, "class": outputs.label, "score": outputs.score}
    if outputs.box is not None:
        columns |= dict(zip(CORNERS, outputs.box.T, strict=True))
    files[name] = _numbers_csv(columns)
    entry = {"detections": name, "cases": outputs.cases, "top_only": outputs.top_only}
    if outputs.sizes is not None:
        files[sizes] = _numbers_csv(dict(zip(("width", "height"), outputs.sizes.T, strict=True)))
        entry["sizes"] = sizes
    return entry


def _read_outputs(entry: Mapping[str, Any], read: Read) -> Outputs:
    if "probabilities" in entry:
        values = _read_numbers(read(entry["probabilities"])).drop(columns="case").to_numpy(float)
        return Probabilities(np.ascontiguousarray(values))
    table = _read_numbers(read(entry["detections"]))
    return Detections(
        cases=entry["cases"],
        case=table["case"].to_numpy(np.int32),
        label=table["class"].to_numpy(np.int32),
        score=table["score"].to_numpy(float),
        box=table[CORNERS].to_numpy(np.float32) if "x1" in table else None,
        sizes=_read_numbers(read(entry["sizes"])).to_numpy() if "sizes" in entry else None,
        top_only=entry["top_only"],
    )


def _numbers_csv(columns: Mapping[str, np.ndarray]) -> Iterator[bytes]:
    """Rows go through pydantic's JSON writer, which prints exact floats five times as fast as pandas."""
    yield ",".join(columns).encode() + b"\n"
    step = max(1, ROWS_AT_ONCE * 8 // len(columns))
    for start in range(0, len(next(iter(columns.values()))), step):
        parts = (_shortened(values[start : start + step]).tolist() for values in columns.values())
        yield to_json(list(zip(*parts, strict=True)))[2:-2].replace(b"],[", b"\n") + b"\n"


def _shortened(values: np.ndarray) -> np.ndarray:
    """A float32 needs fewer digits than the float64 that Python would print."""
    if values.dtype != np.float32:
        return values
    for decimals in (2, 5):
        short = values.astype(float).round(decimals)
        if (exact := short.astype(np.float32) == values).all():
            break
    return np.where(exact, short, values)


def _read_numbers(content: bytes) -> pd.DataFrame:
    return pd.read_csv(io.BytesIO(content))
