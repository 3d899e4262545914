"""One image a call starves a GPU, so the images of several threads share a call."""

import threading
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from visado.errors import ModelError
from visado.models.contract import agree, is_repeat
from visado.models.devices import ON_GPU
from visado.models.machine import usable_cores
from visado.models.pipeline import Model, Run, synthetic_pictures
from visado.models.runtimes import RawOutputs
from visado.plan.model_spec import ModelSpec

MOST_IMAGES = 16
MOST_BYTES = 128_000_000  # Of a batch's inputs and outputs together.
BATCH_ROUNDING = (
    0.005  # As `agree` takes it. A GPU multiplies with 10 bits, and picks its kernels by the batch.
)


def may_batch(spec: ModelSpec) -> bool:
    if spec.providers[0] not in ON_GPU or spec.predict or not spec.preprocess:
        return False
    with suppress(ModelError):  # Running it names the fault.
        return Model(spec).port.shape[0] is None and spec.preprocess.resize != "short-side"
    return False


@dataclass
class _Request:
    tensor: np.ndarray
    is_served: bool = False
    answer: RawOutputs | None = None


class Batcher:
    """Whichever thread finds the device free runs the images that are there, so none waits for more to come.

    Every batch is filled up to one size: a GPU tunes its kernels again for each new one.
    """

    def __init__(self, run: Run, size: int, example: RawOutputs) -> None:
        self._run, self.size, self._shapes = run, size, [values.shape for values in example]
        self._waiting: list[_Request] = []
        self._is_busy = False
        self._changed = threading.Condition()

    def answer(self, tensor: np.ndarray) -> RawOutputs | None:
        """None if its batch failed. The image must then run alone, so that a fault is named for its own."""
        own = _Request(tensor)
        with self._changed:
            self._waiting.append(own)
        while batch := self._turn(own):
            try:
                answers = self.together([request.tensor for request in batch])
                for request, answer in zip(batch, answers, strict=False):
                    request.answer = answer
            finally:
                with self._changed:
                    for request in batch:
                        request.is_served = True
                    self._is_busy = False
                    self._changed.notify_all()
        return own.answer

    def _turn(self, own: _Request) -> list[_Request]:
        """The requests that this thread must run, or none once its own is served."""
        with self._changed:
            self._changed.wait_for(lambda: own.is_served or not self._is_busy)
            if own.is_served:
                return []
            batch, self._waiting = self._waiting[: self.size], self._waiting[self.size :]
            self._is_busy = True
            return batch

    def together(self, tensors: list[np.ndarray]) -> list[RawOutputs]:
        """The answer at each place of a batch. Empty unless every output has a row for each."""
        try:
            raw = self._run(np.concatenate([tensors[at % len(tensors)] for at in range(self.size)]))
        except ModelError:
            return []
        answers = [raw.part(slice(at, at + 1), self.size) for at in range(self.size)]
        has_rows = all(values.shape[:1] == (self.size,) and values.dtype.kind in "biuf" for values in raw)
        return answers if has_rows and [values.shape for values in answers[0]] == self._shapes else []


def proven_batcher(model: Model, run: Run) -> Batcher | None:
    """None unless a picture gets its own answer at each place of a batch, whatever is beside it."""
    size = model.input_size
    pictures = [*(np.full((*size, 3), level, np.uint8) for level in (0, 255)), *synthetic_pictures(size)]
    example = run(first := model.tensor(pictures[0]))
    count = min(MOST_IMAGES, MOST_BYTES // sum(values.nbytes for values in [first, *example]))
    if count < 2:
        return None
    tensors = [model.tensor(picture) for picture in pictures[:count]]
    batcher, alone = Batcher(run, count, example), [example, *map(run, tensors[1:])]
    # Equal answers, such as empty lists of boxes, would hide a place that is never answered.
    other = next(
        (at for at, raw in enumerate(alone) if not agree(model, example, raw, 2 * BATCH_ROUNDING)), None
    )
    if other is None or not (mixed := batcher.together(tensors)):
        return None
    if not all(agree(model, alone[at % len(alone)], raw, BATCH_ROUNDING) for at, raw in enumerate(mixed)):
        return None
    for chosen in (0, other):
        copies = batcher.together([tensors[chosen]])
        if not copies or not all(agree(model, alone[chosen], raw, BATCH_ROUNDING) for raw in copies):
            return None
        # Here the kernels and the place are the same, so only its neighbours can change any output.
        if not is_repeat(copies[chosen], mixed[chosen]):
            return None
    return batcher


class BatchedModel(Model):
    """For threads that each bring one image. Without a proof, each runs alone."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._batcher: Batcher | None = None
        self._is_tried = False
        self._trying = threading.Lock()
        # A pass has many more threads than cores, and each call takes its own memory on the device.
        self._calls = threading.Semaphore(usable_cores())

    def close(self) -> None:
        super().close()
        self._batcher, self._is_tried = None, False

    def run(self, tensor: np.ndarray) -> RawOutputs:
        with self._trying:
            if not self._is_tried:
                self._is_tried = True
                with suppress(ModelError):  # A fault that matters will show on a real image.
                    self._batcher = proven_batcher(self, super().run)
        if self._batcher and (answer := self._batcher.answer(tensor)):
            return answer
        with self._calls:
            return super().run(tensor)
