"""What every export must do, whatever its accuracy."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from visado.errors import ModelError, naming_image, refusal
from visado.models.pipeline import Model, synthetic_pictures
from visado.models.runtimes import NotLoaded, RawOutputs
from visado.plan.model_spec import ModelSpec

LOADS = "loads and runs"
FINITE = "gives finite outputs"
DECLARED = "gives the declared kind of output and number of classes"
VARIES = "is not constant"
REPEATS = "gives the same answer twice"
BATCHES = "gives the same answer batched and alone"

BLACK, WHITE = "an all-black image", "an all-white image"

BATCH_TOLERANCE = 0.02  # Of the highest score, or of the input's side. Batched kernels round differently.


def check_contract(
    spec: ModelSpec,
    pictures: Sequence[np.ndarray],
    notes: list[str] | None = None,
    names: Sequence[object] = (),
) -> dict[str, str | None]:
    """Each clause's fault, in words that a report may print, or None where it holds or does not apply.

    `notes` gets what only the terminal may show, such as a traceback, with the picture's entry in `names`.
    """
    trial = _Trial(spec, pictures, names or ["a sample image"] * len(pictures))
    clauses = {
        LOADS: trial.loads,
        FINITE: trial.is_finite,
        DECLARED: trial.is_as_declared,
        VARIES: trial.varies,
        REPEATS: trial.repeats,
        BATCHES: trial.batches,
    }
    faults: dict[str, str | None] = {}
    for clause, check in clauses.items():
        # Nothing can be said of outputs that cannot be read, and unchecked must not look like holding.
        needed = (LOADS, FINITE) if clause == VARIES else (LOADS, FINITE, DECLARED)
        broken = next((basic for basic in needed if faults.get(basic)), None)
        faults[clause] = (
            f'Not checked, because the clause "{broken}" fails.'
            if broken
            else _fault(check, [] if notes is None else notes)
        )
    return faults


def _fault(check: Callable[[], None], notes: list[str]) -> str | None:
    try:
        check()
    except ModelError as error:
        if str(error) != error.public:
            notes.append(str(error))
        return error.public
    return None


@contextmanager
def _on(name: object) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        if isinstance(error, NotLoaded) or str(error) == error.public:
            raise
        raise naming_image(name, error) from None


class _Trial:
    """One method per clause. Each raises a ModelError where the clause does not hold."""

    def __init__(self, spec: ModelSpec, pictures: Sequence[np.ndarray], names: Sequence[object]) -> None:
        self._spec = spec
        self._pictures = list(zip(names, pictures, strict=True))

    def loads(self) -> None:
        self.model = Model(self._spec)
        size = self.model.input_size
        distinct = {}
        for name, pixels in self._pictures:
            with _on(name):
                resized = self.model.resize(pixels)
            distinct[resized.tobytes()] = name, resized
        named = list(distinct.values())
        if len(named) < 2:
            named += [("a synthetic picture", picture) for picture in synthetic_pictures(size)]
        self.sample = [picture for _, picture in named]
        named += [(name, np.full((*size, 3), level, np.uint8)) for name, level in ((BLACK, 0), (WHITE, 255))]
        self._named_answers = []
        for name, picture in named:
            with _on(name):
                self._named_answers.append((name, self._run(picture)))
        *self.answers, self.black, self.white = (raw for _, raw in self._named_answers)

    def _run(self, resized: np.ndarray) -> RawOutputs:
        return self.model.run(self.model.tensor(resized))

    def _selected(self, raw: list[np.ndarray]) -> list[np.ndarray]:
        return self.model.task.select(self.model.named(raw))

    def _scores(self, raw: list[np.ndarray]) -> np.ndarray:
        return self.model.task.raw_scores(self.model.named(raw))

    def is_finite(self) -> None:
        inputs = {
            "a sample image": self.answers,
            BLACK: [self.black],
            WHITE: [self.white],
        }
        for name, answers in inputs.items():
            floats = (values for raw in answers for values in raw if values.dtype.kind == "f")
            if not all(np.isfinite(values).all() for values in floats):
                raise refusal(f"The model gives NaN or infinity on {name}.")

    def is_as_declared(self) -> None:
        answers = [*self.answers, self.black, self.white]
        for name, raw in self._named_answers:
            with _on(name):
                self.model.decode(raw, self.model.framing(self.model.input_size[::-1]))
        self.model.task.check_declared(list(map(self.model.named, answers)), self.model.probes)

    def _scores_or_raw(self, raw: list[np.ndarray]) -> np.ndarray:
        """A collapsed output may not even be of its declared kind, and is still to be named as constant."""
        try:
            return self._scores(raw)
        except ModelError:
            return np.concatenate([values.ravel() for values in raw])

    def varies(self) -> None:
        first, *others = map(self._scores_or_raw, self.answers)
        if np.isin(
            first, (0, 1)
        ).all():  # A sure answer, or an empty list after NMS, may be right for them all.
            synthetic = synthetic_pictures(self.model.input_size)
            others += map(self._scores_or_raw, [self.black, self.white, *map(self._run, synthetic)])
        if not all(np.array_equal(first, other) for other in others):
            return
        what = "the same scores" if first.any() else "no score above 0"
        advice = (
            "" if first.any() else " If its NMS is embedded, it needs a sample in which it finds something."
        )
        raise refusal(
            f"The output is constant: the model gives {what} for {len(self.sample)} different pictures. "
            f"A collapsed quantisation or lost weights do this.{advice}"
        )

    def repeats(self) -> None:
        for picture, raw in zip(self.sample, self.answers, strict=True):
            if not is_repeat(self._selected(raw), self._selected(self._run(picture))):
                raise refusal(
                    "The same picture gives different outputs on two runs. "
                    "The graph may hold dropout or noise: export it in evaluation mode."
                )
        for name, pixels in self._pictures if self._spec.code else ():
            with _on(name):
                first, second = self.model.predict(pixels), self.model.predict(pixels)
            if first.shape != second.shape or not np.allclose(first, second, rtol=1e-4, atol=1e-3):
                raise refusal("The plan's own code gives two answers for one image. Remove its randomness.")

    def batches(self) -> None:
        batch = self.model.port.shape[0] or 2
        if batch == 1 or len({picture.shape for picture in self.sample}) > 1:
            return
        # The two with the highest scores have most to lose, and each takes its turn behind the other.
        pair = np.argsort([self._scores(raw).max(initial=0) for raw in self.answers])[-2:]
        for order in (np.resize(pair, batch), np.resize(pair[::-1], batch)):
            try:
                together = self.model.run(np.concatenate([self.model.tensor(self.sample[i]) for i in order]))
            except ModelError as error:
                raise refusal(
                    f"The input takes a batch of {batch}, but it does not run. Export it with a batch of 1."
                ) from error
            for position, index in enumerate(order):
                batched = together.part(slice(position, position + 1), batch)
                if not agree(self.model, self.answers[index], batched, BATCH_TOLERANCE):
                    raise refusal(
                        f"Image {position + 1} of a batch of {batch} gets another answer than it does alone. "
                        "Embedded NMS often answers only for the first image: export it with a batch of 1."
                    )


def is_repeat(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> bool:
    pairs = zip(first, second, strict=True)
    return all(a.shape == b.shape and np.allclose(a, b, rtol=1e-4, atol=1e-6) for a, b in pairs)


def agree(model: Model, alone: RawOutputs, batched: RawOutputs, tolerance: float) -> bool:
    """Within a share of the highest score, and of the input's side."""
    one, other, size = model.named(alone), model.named(batched), model.input_size
    scores = [model.task.raw_scores(one), model.task.raw_scores(other)]
    first, second = (np.pad(each, (0, max(map(len, scores)) - len(each))) for each in scores)
    highest = np.abs(first).max(initial=0)
    if not np.allclose(first, second, rtol=0, atol=tolerance * highest + 1e-5):
        return False
    if highest == 0 or highest == first[-1]:
        return True
    return model.task.place_alike(one, other, size, tolerance * max(size))
