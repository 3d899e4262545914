"""A gate's `min` or `max`: for each figure a number, or a table of numbers by slice."""

from collections.abc import Iterator, Mapping
from typing import Annotated

from pydantic import BeforeValidator

from visado.plan.fields import Number

Side = Mapping[str, float | Mapping[str, float]]


def _not_empty(stated: object) -> object:
    if stated == {}:
        raise ValueError("an empty table limits nothing; write a number, or { SLICE = number }")
    return stated


NumberOrBySlice = Annotated[Number | dict[str, Number], BeforeValidator(_not_empty)]


def limit_on(side: Side, figure: str, slice_name: str | None = None) -> float | None:
    """A number holds for every slice, and a table for those that it names."""
    stated = side.get(figure)
    if isinstance(stated, Mapping):
        return None if slice_name is None else stated.get(slice_name)
    return stated


def stated_limits(side: Side) -> Iterator[tuple[str, str | None, float]]:
    """The figure, the slice (None for every one) and the limit."""
    for figure, stated in side.items():
        if isinstance(stated, Mapping):
            yield from ((figure, name, limit) for name, limit in stated.items())
        else:
            yield figure, None, stated


def figure_name(figure: str, slice_name: str | None) -> str:
    return figure if slice_name is None else f"{figure} [{slice_name}]"
