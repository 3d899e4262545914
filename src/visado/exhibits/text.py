"""Users' text, made safe for a spreadsheet."""

import re

_FORMULA = re.compile(r"\s*[-+=@]|[\t\r\n']")
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def spreadsheet_text(text: str) -> str:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first.

    Removing one leading apostrophe always gives the text back.
    """
    guard = "'" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else ""
    return guard + text
