"""Looks inside the candidate and its reference for the layers at fault."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import onnx

from visado.diagnosis import sketches
from visado.diagnosis.float_nodes import nodes_to_exclude
from visado.diagnosis.hybrids import Hybrids
from visado.diagnosis.parting import Parting, parting
from visado.diagnosis.search import Search
from visado.errors import ModelError
from visado.evidence.records import Cause
from visado.evidence.runner import Runner
from visado.models.formats import format_of
from visado.models.pipeline import Model

TO_TRACE = 4


class Layers:
    """It finds nothing unless the candidate is an ONNX file, and its reference ONNX or a torch model."""

    def __init__(self, runner: Runner, model: Model, search: Search) -> None:
        self._runner, self._model, self._search = runner, model, search
        against = search.proving.against
        self._spec = runner.plan.spec(against) if against and _is_onnx(model.spec.path) else None

    def are_fed_alike(self) -> bool:
        if self._hybrids and self._spec and self._spec.preprocess == self._model.spec.preprocess:
            return True
        return self._parting is not None and self._parting.is_deep

    def at_fault(self) -> Cause | None:
        return self._quantised_nodes() or (self._parting.cause if self._parting else None)

    def _quantised_nodes(self) -> Cause | None:
        if self._spec is None or self._hybrids is None:
            return None
        with self._looking(), Model(self._spec) as reference:
            return nodes_to_exclude(self._runner, reference, self._search, self._hybrids)
        return None

    @cached_property
    def _hybrids(self) -> Hybrids | None:
        """If the candidate is its reference, quantised."""
        # The user's `predict` may run the graph many times, on tensors of its own.
        if self._spec is None or not _is_onnx(self._spec.path) or self._spec.predict:
            return None
        with self._looking(), Model(self._spec) as reference:
            hybrids = Hybrids(_graph(reference), _graph(self._model))
            if hybrids.units and hybrids.are_twins():
                return hybrids
        return None

    @cached_property
    def _parting(self) -> Parting | None:
        if self._spec is None or self._spec.path is None:
            return None
        model, search = self._model, self._search
        pictures = list(self._runner.pixels(search.dataset, search.order[:TO_TRACE]))
        with self._looking(), Model(self._spec) as reference:
            own, theirs = ([each.tensor(each.resize(x)) for x in pictures] for each in (model, reference))
            if _is_onnx(self._spec.path):
                wanted = sketches.of_graph(_graph(reference), map(reference.feeds, theirs))
            else:
                reference.run(theirs[0])  # Whatever it needs is imported by now, and its set-up is done.
                wanted = sketches.of_torch(reference.run, theirs) if "torch" in sys.modules else {}
            graph = _graph(model)
            found = sketches.of_graph(graph, map(model.feeds, own))
            return parting(search.proving.gate.name, graph, found, wanted)

    @contextmanager
    def _looking(self) -> Iterator[None]:
        try:
            yield
        except ModelError as error:
            self._runner.notes.append(f"Diagnosis could not look at the layers. {error}")


def _is_onnx(path: Path | None) -> bool:
    return path is not None and format_of(path) == "onnx"


def _graph(model: Model) -> onnx.ModelProto:
    return onnx.load(model.info.files[0], "protobuf")
