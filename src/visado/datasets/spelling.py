"""When two pieces of typed text mean the same header, label or value."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from visado.errors import some, unknown
from visado.plan.class_names import shared_name

_ANSWERS: dict[str | float, bool] = {
    1: True,
    "yes": True,
    "true": True,
    0: False,
    "no": False,
    "false": False,
}
_SPACES = re.compile("[\u00a0\u2007\u202f]")
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")
# Not exactly three zeros: patient 1,000 is not patient 1.
_WHOLE = re.compile(r"(-?\d+)[.,](?:0{1,2}|0{4,})")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)


def trim(text: str) -> str:
    """Without padding, with plain spaces, and with accents in one Unicode form."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _SPACES.sub(" ", _INVISIBLE.sub("", text)))
    return text.strip()


def tidy(text: str) -> str:
    """Trimmed, with single spaces, and 2 for 2.0."""
    text = " ".join(trim(text).split())
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def fold(text: str) -> str:
    """Equal for all the spellings of one value."""
    return tidy(text).casefold()


def fold_header(text: str) -> str:
    """Also equal for `Image Id` and `image_id`."""
    return re.sub(r"(?<=\w)[ -](?=\w)", "_", fold(text))


def as_number(text: str) -> float | None:
    text = trim(text).replace("\N{MINUS SIGN}", "-")
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def as_answer(text: str) -> bool | None:
    """What a cell of a yes-or-no column says, if it says either."""
    return _ANSWERS.get(_meaning(text))


def unify(values: Sequence[str]) -> list[str]:
    """Each value in the first spelling that it appears in."""
    first: dict[str, str] = {}
    spelled = {value: first.setdefault(fold(value), tidy(value)) for value in dict.fromkeys(values)}
    return [spelled[value] for value in values]


class Vocabulary:
    """Names from the plan, found by any spelling that fits only one of them."""

    def __init__(self, names: Iterable[str], indexed: bool = False) -> None:
        self.names = list(names)
        self._positions: dict[str | float, list[int]] = {}
        for name, position in {name: position for position, name in enumerate(self.names)}.items():
            self._positions.setdefault(_meaning(name), []).append(position)
        # Among classes named 1, 2 and 3, a 2 could be the second or the third: there it is only a name.
        if indexed and all(as_number(name) is None for name in self.names):
            self._positions |= {float(position): [position] for position in range(len(self.names))}

    def position(self, text: str) -> int | None:
        fitting = self._positions.get(_meaning(text), [])
        if len(fitting) > 1:
            fitting = [position for position in fitting if self.names[position] == trim(text)]
        return fitting[0] if fitting else None

    def find(self, text: str) -> str | None:
        position = self.position(text)
        return None if position is None else self.names[position]

    def why_not(self, kind: str, text: str) -> str:
        """For text that `find` gives no name for."""
        if len(fitting := [name for name in self.names if fold(shared_name(name)) == fold(text)]) > 1:
            return f"the {kind} {text!r} could be any of {some(map(repr, fitting))}; write one of these"
        return unknown(kind, text, self.names)


def _meaning(text: str) -> str | float:
    number = as_number(text)
    return fold(text) if number is None else number
