"""The evidence as Markdown, for a pull request."""

import re
from collections.abc import Sequence

from visado.evidence.records import Cause, Evidence, Result, RuleUsed
from visado.exhibits.numbers import number
from visado.report import selection, words

# With the length of each line, these keep the summary inside a GitHub comment's 65,536 characters.
SUMMARY_ENTRIES = 40
SUMMARY_ITEMS = 8
SUMMARY_CODE = 1500


# An underscore inside a word is no markup, so metric names stay as typed.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
# GitHub finds mentions, references and links after it has undone escapes: only a break stops them.
_LINK_START = re.compile(r"@|#(?=\d)|:(?=//)|\bwww(?=\.)", re.IGNORECASE)


def summary_markdown(evidence: Evidence) -> str:
    """The report's first screen and gate table, for a CI job summary or a pull request."""
    decision, _ = words.meaning(evidence)
    shortfalls = [result for result in selection.worst_first(evidence.gates) if result.status != "PASS"]
    blocks = [
        f"## {evidence.verdict}: {markdown_text(evidence.title)}",
        f"**{decision}.** {markdown_text(evidence.summary)}",
        _list("What this PASS rests on", evidence.rests_on),
        _model_line(evidence),
        *(_rule_line(rule) for rule in [rule for rule in evidence.rules if rule.released][:SUMMARY_ITEMS]),
        markdown_text(words.lock(evidence)) if evidence.provenance or evidence.lock else "",
        _list("Problems with this run", evidence.problems),
        _list(
            "What did not pass",
            [". ".join(filter(None, (r.message.rstrip("."), r.detail))) for r in shortfalls],
        ),
        _list("Causes found", [f"{cause.gate}: {cause.cause} {cause.fix}" for cause in evidence.causes]),
        *(_snippet(cause) for cause in evidence.causes[:SUMMARY_ITEMS]),
        _list("Weakened since the last release", evidence.history.weakened if evidence.history else []),
        _gate_table(evidence),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def markdown_text(text: str, length: int = 600) -> str:
    line = words.clip(words.printable(" ".join(text.split())), length)
    line = _LINK_START.sub("\\g<0>\N{ZERO WIDTH SPACE}", line)
    return _LIST_NUMBER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", line))


def _model_line(evidence: Evidence) -> str:
    if model := evidence.candidate:
        return f"Model: {markdown_text(model.name)}, SHA-256 {markdown_text(model.sha256)}"
    stored = any(flow.source == "stored predictions" for flow in evidence.datasets)
    return words.NO_MODEL + (": the figures come from stored predictions." if stored else ".")


def _rule_line(rule: RuleUsed) -> str:
    tau = ", ".join(f"{name} {number(value)}" for name, value in rule.tau.items())
    return markdown_text(f"Rule: {rule.name}. {rule.in_words} Thresholds: {tau or 'none could be set'}.")


def _list(heading: str, items: Sequence[str]) -> str:
    lines = [f"- {markdown_text(item)}" for item in items[:SUMMARY_ITEMS]]
    if len(items) > SUMMARY_ITEMS:
        lines.append(f"- and {len(items) - SUMMARY_ITEMS:,} more, in verdict.json")
    return "\n".join([f"### {heading}", "", *lines]) if lines else ""


def _snippet(cause: Cause) -> str:
    """Indented, since no text can close such a block as it can a fence. Half a list would mislead."""
    if not (code := (cause.python or cause.toml or "").strip()):
        return ""
    lead = f"For {markdown_text(cause.gate, 80)}"
    block = "\n".join(f"    {words.printable(line)}" for line in code.splitlines())
    if len(block) > SUMMARY_CODE:
        return f"{lead}, the lines to paste are in report.html and verdict.json."
    return f"{lead}:\n\n{block}"


def _gate_table(evidence: Evidence) -> str:
    shown, rest = selection.entries(evidence.entries, SUMMARY_ENTRIES)
    if not shown:
        return ""
    value = f"Value ({words.interval_levels(evidence)} interval)"
    rows = [["Result", "Gate", "Figure", value, "Limit", "Basis"], ["---"] * 6, *map(_gate_row, shown)]
    lines = ["### Gates", "", *(f"| {' | '.join(row)} |" for row in rows)]
    if rest:
        lines += ["", f"Not shown: {selection.tally_text(rest)}. Every entry is in verdict.json."]
    return "\n".join(lines)


def _gate_row(result: Result) -> list[str]:
    notes = (
        result.basis,
        result.gate_on == "estimate" and "judged on the estimate",
        result.best_case and "best case",
        result.confidence and f"{words.percent(result.confidence)} interval",
    )
    return [
        "PASS" if words.outcome(result) == "PASS" else f"**{words.outcome(result)}**",
        markdown_text(result.gate, 80),
        markdown_text(result.name, 120),
        " ".join(words.measured(result)).strip(),
        words.limit(result),
        ", ".join(note for note in notes if note),
    ]
