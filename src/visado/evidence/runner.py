"""Fills a store: it reads the data and runs the models, once each."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TextIO, TypeVar

import numpy as np

from visado.datasets.absent import present_beside_missing
from visado.datasets.cases import Cases
from visado.datasets.subgroups import with_subgroups
from visado.datasets.subjects import with_groups
from visado.digests import recalled
from visado.errors import DataError, ModelError, VisadoError, about_file, naming_image, refusal
from visado.evidence import views
from visado.evidence.store import CUT_SHORT, ImageRules, Look, Observed, Store
from visado.images.decoding import decode, is_16_bit, read_hashed
from visado.images.depth import DepthUnknown, evident_depth
from visado.inference.cache import content_key
from visado.inference.engine import Engine
from visado.inference.jobs import Describe, Predict
from visado.inference.passes import UNSEEN, Pass, Source
from visado.inference.progress import Progress
from visado.inference.tallying import Tallying, TallyingPass
from visado.models.machine import cpu_kind, keep_opencv_serial, usable_cores
from visado.models.runtimes import NotLoaded
from visado.models.sources import open_model, predictor_on, stored_on
from visado.plan.model_spec import ModelSpec
from visado.plan.schema import Plan
from visado.tasks.outputs import Outputs
from visado.tasks.tallier import Packed, Tallier
from visado.versions import release

IMAGE_REPLACED = "An image file was replaced during the run."

T = TypeVar("T")

SoFar = Callable[[Look | None], Store]  # The store as it would be if the pass ended now, at this look.


class Watch(Protocol):
    """Ends the pass over a dataset once the rest cannot change the verdict."""

    look: Look | None  # Under `sequential`, where the pass has ended.
    refusal: str | None  # Why the pass was cut short.

    def ends(self, images: int, so_far: SoFar) -> bool: ...


@dataclass
class Needs:
    """What all the gates need of one dataset, so that one reading and one pass serve them."""

    sources: list[Source] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    labels: bool = False
    fingerprints: bool = False
    as_run: list[Callable[[ModelSpec, Source], ModelSpec]] = field(default_factory=list)  # Each gate's.


class Runner:
    """Whatever fails, fails once: asking again raises the same error, and runs nothing."""

    def __init__(self, plan: Plan, needs: Mapping[str, Needs], cache: Path, progress: TextIO | None) -> None:
        self.plan, self.store, self.cache_folder = plan, Store(plan), cache
        self.notes: list[str] = []  # For the terminal only, so they may name files.
        self.watch: Callable[[Runner, str], Watch] | None = None
        self.fixture: Callable[[str], Any] | None = None  # Gives a fixture of the test in progress.
        self._needs, self._progress = needs, progress
        self._engine = Engine(cache, plan.visado, progress)
        self._passes: dict[str, Pass] = {}
        self._depths = {name: dataset.bit_depth for name, dataset in plan.datasets.items()}
        self._failures: dict[Hashable, VisadoError] = {}
        self._first_digests: dict[Path, str] = {}

    @property
    def computed(self) -> int:
        """How many images the cache could not answer for."""
        return self._engine.computed

    def listed(self, dataset: str) -> Cases:
        if dataset not in self.store.known_cases:
            with self._failing_once(dataset):
                self.store.known_cases[dataset] = self._list(dataset)
        return self.store.listed(dataset)

    def cases(self, dataset: str) -> Cases:
        """Under `sequential`, the pass may leave fewer, and number them again."""
        self.listed(dataset)
        return self.store.cases(dataset)

    def listed_digests(self, dataset: str) -> list[str]:
        """Of every listed image, also where no pass has opened it."""
        paths = self.listed(dataset).paths or []
        known = self.store.known_digests.get(dataset, [UNSEEN] * len(paths))

        def digest(path: Path, seen: str) -> str:
            with about_file(path):
                return seen or recalled(path) or read_hashed(path)[1]

        if UNSEEN not in known:
            return known
        with ThreadPoolExecutor(usable_cores()) as pool:
            return list(pool.map(digest, paths, known))

    def plan_on(self, dataset: str, sample: int | None = None) -> Plan:
        """The plan, with each model as it runs on this dataset, or on a sample of it."""

        def as_run(reference: str | None) -> ModelSpec:
            model = self.plan.spec(reference)
            for change in self._needs[dataset].as_run:
                model = change(model, Source(dataset, reference, sample=sample))
            return model

        references = {name: as_run(name) for name in self.plan.references}
        return self.plan.model_copy(update={"model": as_run(None), "references": references})

    def scan(self, dataset: str) -> None:
        """Its cases and, where it has images, their digests."""
        if self.cases(dataset).paths is not None:
            self.whole_pass(dataset)

    def load(self, *sources: Source) -> None:
        """Sources of one dataset and sample."""
        dataset, sample = sources[0].dataset, sources[0].sample
        self.scan(dataset)
        if rest := [source for source in sources if not self.recall(source)]:
            with self._failing_once(tuple(rest)):
                work, _ = self._run(dataset, rest, sample)
                self.store.known_outputs |= self._outputs(work, views.sampled(self.store, dataset, sample))

    def recall(self, source: Source) -> bool:
        """Whether its outputs are in the store, once any that need no image have been put there."""
        if source not in self.store.known_outputs:
            with self._failing_once(source):
                self.store.known_outputs |= self._recalled(source)
        return source in self.store.known_outputs

    def tallier(self, dataset: str) -> Tallier | None:
        return self.store.task.tallier(self.plan.datasets[dataset], self.cases(dataset))

    def results_again(self, source: Source, tallier: Tallier) -> Callable[[int, np.ndarray], Packed]:
        """A pass keeps only tallies. This gives a case's whole result, from the case and its pixels."""
        spec, dataset = self.plan.spec(source.reference), source.dataset
        if path := stored_on(self.plan, dataset, source.reference):
            stored = tallier.stored(path, spec.classes)
            return lambda case, pixels: stored(case)
        model, job = open_model(spec), Predict(spec, source.perturbation, self.plan.visado.seed)
        digests = self.store.digests(dataset) if dataset in self.store.known_digests else None

        def result(case: int, pixels: np.ndarray) -> Packed:
            kept = digests and self._engine.cached(job, digests[case], self._depths[dataset])
            return Packed(kept or model.task.pack(model.predict(pixels)), spec.classes)

        return result

    def observe(self, kind: type[Observed], take: Callable[[], Observed], *subject: str) -> Observed:
        if not self.store.holds(kind, *subject):
            with self._failing_once((kind, *subject)):
                self.store.record(take(), *subject)
        return self.store.observed(kind, *subject)

    def whole_pass(self, dataset: str) -> Pass:
        """The one pass over a dataset's images. It does the work of every gate, so each is decoded once."""
        with self._failing_once((Pass, dataset)):
            if dataset not in self._passes:
                needs = self._needs[dataset]
                sources = [source for source in needs.sources if not self.recall(source)]
                done, watch = self._run(dataset, sources, None, needs.fingerprints, self.watch)
                self._end(done, self.store, dataset, watch.look if watch else None)
                self._passes[dataset] = done
                done.keep(self.store.read(dataset))
                self.store.record(ImageRules(images=Counter(done.image_rules)), dataset)
                if watch and watch.refusal:
                    raise VisadoError(watch.refusal, CUT_SHORT)
        return self._passes[dataset]

    def fingerprints(self, dataset: str) -> np.ndarray:
        done = self.whole_pass(dataset)
        if not done.fingerprints:
            done.fingerprints = self._run(dataset, [], None, fingerprints=True)[0].fingerprints
        return np.array(done.fingerprints)

    def pixels(self, dataset: str, cases: Sequence[int] | np.ndarray) -> Iterator[np.ndarray]:
        keep_opencv_serial()  # As in a pass, so that timings do not depend on whether one ran.
        return self._read(dataset, cases, lambda data, _, bits: decode(data, bits).pixels)

    def on_image(self, dataset: str, case: int, work: Callable[[np.ndarray], T]) -> T:
        """As in a pass, a fault of the model or of the user's code names the image."""
        try:
            return work(next(self.pixels(dataset, [case])))
        except NotLoaded:
            raise
        except ModelError as error:
            raise naming_image(self._paths(dataset)[case], error) from None

    def file_digests(self, dataset: str, cases: Sequence[int] | np.ndarray) -> list[str]:
        """What the pixels of a few cases depend on, without a pass over all: the bytes, and any depth."""
        return list(
            self._read(dataset, cases, lambda _, digest, bits: f"{digest}:{bits}" if bits else digest)
        )

    def order(self, dataset: str) -> np.ndarray:
        self.cases(dataset)
        return views.order(self.store, dataset)

    def counted(self, title: str, cases: Collection[int]) -> Iterator[int]:
        """The cases, while the screen shows how many are done."""
        with closing(Progress(self._progress, title, len(cases))) as progress:
            for done, case in enumerate(cases, 1):
                yield case
                progress.show(done)

    def remember(self, parts: Sequence[Any], compute: Callable[[], Any]) -> Any:
        """A JSON value about the candidate, cached on disk under its identity, this release and `parts`."""
        if (candidate := Predict(self.plan.model).key(cpu_kind())) is None:
            return json.loads(json.dumps(compute()))
        key = content_key(candidate, release(), parts)
        with closing(self._engine.cache) as cache:
            return json.loads(cache.fetch(key, lambda: json.dumps(compute()).encode()))

    @contextmanager
    def _failing_once(self, work: Hashable) -> Iterator[None]:
        if work in self._failures:
            raise self._failures[work]
        try:
            yield
        except VisadoError as error:
            self._failures[work] = error
            raise

    def _list(self, name: str) -> Cases:
        dataset, needs = self.plan.datasets[name], self._needs[name]
        try:
            cases = self.store.task.read_cases(name, dataset, needs.columns, needs.labels)
        except DataError as missing:
            # One message names the missing and the damaged images, so that one round of repairs is enough.
            try:
                if paths := present_beside_missing(name, dataset):
                    list(self._engine.run(name, paths, range(len(paths)), [], bits=16))
            except DataError as damaged:
                raise DataError(f"{missing}\n{damaged}") from None
            raise
        return with_subgroups(name, dataset, with_groups(name, dataset, cases))

    def _recalled(self, source: Source) -> dict[Source, Outputs]:
        name, cases = source.dataset, self.listed(source.dataset)
        if (tallier := self.tallier(name)) is None:
            predictor = predictor_on(self.plan_on(name), name, source.reference)
            outputs = predictor.recall(cases, self.plan.datasets[name].exclude)
            return (
                {}
                if outputs is None
                else {source: self.store.as_read(name, self._in_class_order(source, outputs))}
            )
        if cases.paths is not None:  # Stored results join the pass, where a model's are at hand too.
            return {}
        return Tallying(self.plan, [source], tallier, self._engine.cache).without_images(len(cases))

    def _new_pass(self, plan: Plan, dataset: str, sources: list[Source], fingerprints: bool) -> Pass:
        if (tallier := self.tallier(dataset)) is None:
            return Pass(plan, self._paths(dataset), sources, fingerprints)
        tallying = Tallying(plan, sources, tallier, self._engine.cache)
        return TallyingPass(tallying, self._paths(dataset), fingerprints)

    def _paths(self, dataset: str) -> list[Path]:
        paths = self.cases(dataset).paths
        assert paths is not None
        return paths

    def _read(
        self, dataset: str, cases: Sequence[int] | np.ndarray, use: Callable[[bytes, str, int | None], T]
    ) -> Iterator[T]:
        for path in (self._paths(dataset)[case] for case in cases):
            with about_file(path):
                data, digest = read_hashed(path)
                needs_depth = is_16_bit(data)
            self._require_unchanged(path, digest)
            bits = self._depth(dataset) if needs_depth else None
            with about_file(path):
                yield use(data, digest, bits)

    def _depth(self, dataset: str) -> int:
        """One for all of its 16-bit files. Unless it is declared, that takes a look at each of them."""
        if (bits := self._depths[dataset]) is None:
            with self._failing_once((DepthUnknown, dataset)):
                paths = self._paths(dataset)
                seen = self._engine.run(dataset, paths, range(len(paths)), [], bits=16)
                brightest = max(Describe().read(done.description).brightest for done in seen)
                if (bits := evident_depth(brightest)) is None:
                    raise refusal(
                        f"datasets.{dataset}: the brightest value in its 16-bit files is {brightest}, which "
                        "does not tell how many bits they use. Set `bit_depth`: 16 if white is 65535, 12 if "
                        "it is 4095, and so on.",
                        DataError,
                    )
            self._depths[dataset] = bits
        return bits

    def _run(
        self,
        dataset: str,
        sources: list[Source],
        sample: int | None,
        fingerprints: bool = False,
        watching: Callable[["Runner", str], Watch] | None = None,
    ) -> tuple[Pass, Watch | None]:
        work = self._new_pass(self.plan_on(dataset, sample), dataset, sources, fingerprints)
        watch = watching and watching(self, dataset)

        def so_far(look: Look | None) -> Store:
            return self._end(work, self.store.copy(), dataset, look)

        def ends(images: int) -> bool:
            return watch is not None and watch.ends(images, so_far)

        try:
            work.run(self._engine, dataset, self.order(dataset)[:sample], ends, self._depths[dataset])
        except DepthUnknown:
            self._depth(dataset)
            return self._run(dataset, sources, sample, fingerprints, watching)
        for path, digest in zip(self._paths(dataset), work.digests, strict=True):
            self._require_unchanged(path, digest)
        self.notes += [trouble for trouble in self._engine.troubles if trouble not in self.notes]
        return work, watch

    def _end(self, work: Pass, store: Store, dataset: str, look: Look | None) -> Store:
        store.end_pass(dataset, work.digests, look)
        read = store.read(dataset)
        store.known_outputs |= self._outputs(work, np.arange(len(work.digests)) if read is None else read)
        return store

    def _outputs(self, work: Pass, cases: np.ndarray) -> dict[Source, Outputs]:
        return {source: self._in_class_order(source, own) for source, own in work.outputs(cases).items()}

    def _require_unchanged(self, path: Path, digest: str) -> None:
        """Every gate must see the same bytes: the archive names one file for each case."""
        if digest != UNSEEN and self._first_digests.setdefault(path, digest) != digest:
            raise VisadoError(f"{path} was replaced during the run; run again", IMAGE_REPLACED)

    def _in_class_order(self, source: Source, outputs: Outputs) -> Outputs:
        own, wanted = self.plan.spec(source.reference).classes, self.plan.model.classes
        return outputs if own == wanted else outputs.renamed(own, wanted)
