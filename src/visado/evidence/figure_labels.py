"""A figure's name as a reviewer reads it."""

from collections.abc import Mapping

from visado.evidence.records import Result, Term
from visado.exhibits.parts import Figure


def label_of(figure: Figure, glossary: Mapping[str, Term]) -> str:
    """Spelled out, as in "Sensitivity for grade 1"."""
    if figure.metric not in glossary:
        return figure.name
    among = (isinstance(figure, Result) and figure.among) or figure.slice
    return glossary[figure.metric].label + (f" for {among}" if among else "")
