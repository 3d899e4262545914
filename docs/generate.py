"""Write the manual's reference from the code: python docs/generate.py

In plan.md and commands.md, everything after MARK is replaced.
"""

import json
from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path

from visado.checks.shipped import SHIPPED
from visado.cli import COMMANDS
from visado.cli.json_schema import plan_schema
from visado.plan.dataset_spec import Dataset
from visado.plan.gate import Gate
from visado.plan.model_spec import ModelSpec, Preprocess
from visado.plugin import OPTIONS
from visado.stats.metric import DROP
from visado.tasks.registry import TASKS

DOCS = Path(__file__).parent
MARK = "<!-- docs/generate.py writes the rest. -->\n"
TABLES = {
    "visado": "Settings",
    "model": "ModelSpec",
    "model.preprocess": "Preprocess",
    "references.NAME": "Reference",
    "datasets.NAME": "Dataset",
    "rules.NAME": "Rule",
    "rules.NAME.calibrate": "Calibrate",
    "evidence": "Statements",
    "gates.NAME": "gate-custom",  # It has no keys but those of every gate.
}
MOST_CHOICES = 6  # A longer list has a table in models.md.


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def noted(name, notes):
    return f"`{name}` ({'; '.join(notes)})" if notes else f"`{name}`"


def key_line(name, key):
    default, choices = key.get("default"), key.get("enum", ())
    notes = [", ".join(choices)] if 1 < len(choices) <= MOST_CHOICES else []
    if default not in (None, [], False) and "Default" not in key["description"]:
        notes.append(f"default {json.dumps(default, separators=(',', ':'))}")
    return f"- {noted(name, notes)}: {key['description']}"


def key_lines(table, without=()):
    keys = table["properties"].items()
    return [key_line(name, key) for name, key in keys if "description" in key and name not in without]


def tables(definitions):
    for heading, name in TABLES.items():
        yield f"## `[{heading}]`"
        inherited = ModelSpec.model_fields if name == "Reference" else ["check"]
        yield "\n".join(key_lines(definitions[name], inherited))


def checks(definitions, metrics):
    yield "## Checks"
    for name in sorted(SHIPPED, key=lambda name: name != Gate.model_fields["check"].default):
        gate = definitions[f"gate-{name}"]
        figures = list(gate["properties"]["min"].get("properties", ()))
        is_for_any_task = {"accuracy", "accuracy" + DROP} & set(figures)
        shared = [figure for figure in figures if is_for_any_task and figure.removesuffix(DROP) in metrics]
        named = [f"`{figure}`" for figure in figures if figure not in shared]
        if shared:
            named.append("[metrics](#metrics)" + f" with `{DROP}`" * shared[0].endswith(DROP))
        yield f"### `{name}`"
        yield gate["description"] + (f" Figures: {', '.join(named)}." if named else "")
        yield "\n".join(key_lines(gate, Gate.model_fields))


def metrics_by_tasks():
    metrics, tasks = {}, defaultdict(dict)
    for task in TASKS:
        for metric in (metric for question in task.questions for metric in question.metrics.values()):
            metrics.setdefault(metric.name, metric)
            tasks[metric.name][task.name] = None
    grouped = defaultdict(list)
    for name, metric in metrics.items():
        grouped[", ".join(tasks[name])].append(metric)
    return metrics, grouped


def metric_words(metric):
    notes = [metric.label] if metric.label.lower().replace("-", " ") != metric.name.replace("_", " ") else []
    notes += ["per class"] * metric.per_class + ["lower is better"] * (not metric.higher_is_better)
    return noted(metric.name, notes)


def plan():
    definitions, (metrics, grouped) = plan_schema()["$defs"], metrics_by_tasks()
    yield from tables(definitions)
    yield from checks(definitions, metrics)
    yield "## Metrics"
    yield "\n".join(f"- For {tasks}: {', '.join(map(metric_words, own))}." for tasks, own in grouped.items())


def commands():
    yield "## pytest"
    yield "\n".join(f"- `--visado-{name}={value}`: {meaning}" for name, (value, meaning) in OPTIONS.items())
    keys = {*ModelSpec.model_fields, *Preprocess.model_fields, *Dataset.model_fields}
    for name, module in COMMANDS.items():
        module.add_arguments(parser := ArgumentParser(add_help=False))
        usage, as_keys, lines = [f"visado {name}"], [], []
        for action in parser._actions:
            word = (
                action.option_strings[0] if action.option_strings else action.metavar or action.dest.upper()
            )
            if not action.option_strings:
                usage.append({"?": "[{}]", "+": "{}...", "...": "[{}]"}.get(action.nargs, "{}").format(word))
            elif name in ("init", "compare") and action.dest in keys:
                as_keys.append(word + (f" {action.metavar}" if "=" in str(action.metavar) else ""))
                continue
            if action.help:
                choices = f"{' or '.join(action.choices)}; " if action.choices else ""
                lines.append(f"- `{word}`: {choices}{action.help % vars(action)}")
        if as_keys:
            lines.append(f"- As [the plan's keys](plan.md): {code(as_keys)}")
        yield from (f"## visado {name}", f"`{' '.join(usage)}`: {module.__doc__}", "\n".join(lines))


def generated():
    """Each generated file, with the text that it should have."""
    files = {DOCS / "plan.schema.json": json.dumps(plan_schema(), indent=1) + "\n"}
    for page, blocks in ((DOCS / "plan.md", plan()), (DOCS / "commands.md", commands())):
        written = page.read_text("utf-8").partition(MARK)[0]
        files[page] = "\n".join([written + MARK, *(block + "\n" for block in blocks if block)])
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, "utf-8")
