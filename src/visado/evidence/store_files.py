"""A store's per-case data as files and back, without loss and without names."""

import csv
import io
import json
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import to_json

from visado.datasets.cases import CORNERS, Cases, TrueBoxes, TrueMasks
from visado.evidence import migrations
from visado.evidence.archive import Archive
from visado.evidence.number_tables import read_table, table_file
from visado.evidence.store import Store
from visado.exhibits.text import spreadsheet_text
from visado.inference.passes import Source
from visado.plan.schema import Plan
from visado.tasks.decisions import Decisions
from visado.tasks.outputs import Columns
from visado.tasks.registry import TASKS

INDEX = "data/index.json"
OBSERVATIONS = "data/observations.json"

Files = dict[str, Iterator[bytes]]


def store_files(store: Store, about_run: Mapping[str, Any]) -> Files:
    files: Files = {}
    index: dict[str, Any] = {"datasets": {}, "outputs": []}
    for number, (name, cases) in enumerate(store.known_cases.items(), 1):
        entry: dict[str, Any] = {
            "cases": f"data/cases-{number}.csv",
            "excluded": cases.excluded,
            "columns": list(cases.columns),
            "meanings": cases.meanings,
            "notes": cases.notes,
            "findings": list(cases.findings),
        }
        files[f"data/cases-{number}.csv"] = _cases_csv(cases, store.known_digests.get(name))
        if (boxes := cases.boxes) is not None:
            columns = {"case": boxes.case, "class": boxes.label, "crowd": boxes.crowd.astype(int)}
            columns |= dict(zip(CORNERS, boxes.box.astype(float).T, strict=True))
            entry |= {"boxes": _add_table(files, number, "true-boxes", columns), "relative": boxes.relative}
        index["datasets"][name] = entry
    for number, (source, outputs) in enumerate(store.known_outputs.items(), 1):
        entry = source._asdict() | {"task": store.task.name}
        index["outputs"].append(entry | outputs.save(partial(_add_table, files, number)))
    observations = [
        {"kind": kind, "subject": of, "value": value} for (kind, *of), value in store.observations.items()
    ]
    files[INDEX] = iter([json.dumps({**index, **about_run}, indent=1).encode()])
    files[OBSERVATIONS] = iter([to_json(observations, inf_nan_mode="null")])
    return files


def read_store(plan: Plan, archive: Archive) -> Store:
    read, store = archive.read, Store(plan)
    index, observations = json.loads(read(INDEX)), json.loads(read(OBSERVATIONS))
    if archive.format == 1:
        index = migrations.index_of_format_1(index)
        observations = migrations.observations_of_format_1(observations, archive.plan())
    store.observations = {(each["kind"], *each["subject"]): each["value"] for each in observations}
    for name, entry in index["datasets"].items():
        table = pd.read_csv(io.BytesIO(read(entry["cases"])), dtype=object, na_filter=False)
        store.known_cases[name] = _read_cases(table, entry, archive)
        if "sha256" in table:
            store.known_digests[name] = table["sha256"].tolist()
    kinds = {task.name: task.outputs for task in TASKS} | {Decisions.kind: Decisions}
    for entry in index["outputs"]:
        perturbation = entry["perturbation"] and tuple(entry["perturbation"])
        source = Source(entry["dataset"], entry["reference"], perturbation, entry["sample"])
        store.known_outputs[source] = kinds[entry["task"]].load(entry, partial(read_table, archive))
    return store


def _cases_csv(cases: Cases, digests: list[str] | None) -> Iterator[bytes]:
    def text(values: np.ndarray | None) -> list[str] | None:
        return None if values is None else list(map(spreadsheet_text, values.tolist()))

    columns = {
        "case": range(len(cases)),
        "row": cases.rows.tolist(),
        "sha256": digests,
        "mask_sha256": cases.masks and cases.masks.digests,
        "label": text(cases.labels),
        "positive": None if cases.positive is None else cases.positive.astype(int).tolist(),
        "ungradable": cases.ungradable.astype(int).tolist(),
        "group": None if cases.groups is None else pd.factorize(cases.groups)[0].tolist(),
        **{f"by {name}": text(values) for name, values in cases.columns.items()},
        **{f"has {name}": values.tolist() for name, values in cases.findings.items()},
    }
    present = {name: values for name, values in columns.items() if values is not None}
    buffer = io.StringIO()
    csv.writer(buffer).writerows([list(present), *zip(*present.values(), strict=True)])
    yield buffer.getvalue().encode()


def _read_cases(table: pd.DataFrame, entry: Mapping[str, Any], archive: Archive) -> Cases:
    def text(column: str) -> np.ndarray:
        return np.array([value.removeprefix("'") for value in table[column]])

    def numbers(column: str) -> np.ndarray:
        return table[column].to_numpy().astype(int)

    boxes = None
    if "boxes" in entry:
        listed = read_table(archive, entry["boxes"])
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
        masks=TrueMasks(table["mask_sha256"].tolist()) if "mask_sha256" in table else None,
        excluded=entry["excluded"],
        meanings=entry.get("meanings", {}),
        notes=entry.get("notes", {}),
        findings={name: numbers(f"has {name}") for name in entry.get("findings", ())},
    )


def _add_table(files: Files, number: int, stem: str, columns: Columns) -> str:
    name, files[name] = table_file(f"data/{stem}-{number}", columns)
    return name
