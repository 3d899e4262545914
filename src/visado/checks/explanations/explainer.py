"""The methods bound to a model: one image in, its map and the measures of that map out."""

import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from visado.checks.explanations import maps, masking, quality, surrogates
from visado.checks.explanations.maps import Map
from visado.checks.explanations.overlay import overlay
from visado.checks.explanations.recipe import Measures, Method, Recipe
from visado.models.machine import usable_cores
from visado.models.pipeline import Model
from visado.plan.model_spec import ModelSpec
from visado.tasks.raw import Raw

if TYPE_CHECKING:
    from visado.checks.explanations.gradcam import GradCam

_MAP, _REPEAT, _OTHER, _DELETION = range(4)  # Streams of random numbers that share nothing.


class Explainer:
    """A model, and one single-threaded worker per core to score masked images with it."""

    def __init__(self, spec: ModelSpec) -> None:
        self.model = Model(spec, threads=1)
        self._grad_cams: dict[str | None, GradCam] = {}
        self.pool = ThreadPoolExecutor(usable_cores())

    def __enter__(self) -> Self:
        self._limits = threadpool_limits(1, "blas")  # Idle BLAS threads spin on the workers' cores.
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.shutdown(cancel_futures=True)
        self._limits.restore_original_limits()
        self.model.close()

    def examine(
        self, pixels: np.ndarray, recipe: Recipe, boxes: np.ndarray, relative: bool, draw: bool
    ) -> dict[str, Any]:
        """One image's measures and, if `draw`, its overlay, as JSON."""
        image = ExplainedImage(self, pixels, recipe)
        explained = image.explain(recipe.method)
        measures = asdict(image.measure(explained, boxes, relative))
        return {"measures": measures, "overlay": overlay(image.resized, explained) if draw else None}

    def scores(self, resized: np.ndarray) -> np.ndarray:
        return self.model.task.explained(self._raw(resized))

    def grad_cam(self, resized: np.ndarray, target: int, layer: str | None) -> Map:
        from visado.checks.explanations.gradcam import GradCam

        tensor = self.model.feeds(self.model.tensor(resized))[self.model.port.name]
        if layer not in self._grad_cams:
            raw = self._raw(resized)
            (scores,) = self.model.task.select(raw)
            output = next(name for name in raw if raw[name] is scores)
            self._grad_cams[layer] = GradCam(self.model.info.files[0], tensor, output, layer)
        if len(self.model.task.spec.classes) == 1:  # A lone score speaks for the second of two classes.
            target = 1
        return maps.cells(self._grad_cams[layer](tensor, target, self.pool.map), *resized.shape[:2])

    def _raw(self, resized: np.ndarray) -> Raw:
        return self.model.named(self.model.run(self.model.tensor(resized)))


class ExplainedImage:
    """One image as the model sees it. What is explained is its highest score."""

    def __init__(self, explainer: Explainer, pixels: np.ndarray, recipe: Recipe) -> None:
        self._explainer, self._recipe = explainer, recipe
        self.size = (pixels.shape[1], pixels.shape[0])
        self.resized, self._framing = explainer.model.fit(pixels)
        scores = explainer.scores(self.resized)
        self.target, self.score = int(scores.argmax()), float(scores.max())

    @cached_property
    def superpixels(self) -> np.ndarray:
        return maps.superpixels(self.resized, self._recipe.superpixels)

    def explain(self, method: Method, stream: int = _MAP) -> Map:
        if method == "grad-cam":
            return self._explainer.grad_cam(self.resized, self.target, self._recipe.layer)
        fit = surrogates.lime if method == "lime" else surrogates.shap
        return fit(self._game(self.superpixels), self.superpixels, self._recipe.samples, self._rng(stream))

    def measure(self, explained: Map, boxes: np.ndarray, relative: bool) -> Measures:
        """`boxes` are in the original image: in its pixels, or fractions of its size if `relative`."""
        found = Measures(target=self.target, score=self.score, r2=explained.r2, flat=explained.flat)
        if len(boxes):
            targets = quality.on_boxes(explained.regions, self._as_seen(boxes, relative))
            found.pointing = not explained.flat and quality.points_at(explained, targets)
            found.chance = float(targets.mean())
        if explained.flat:
            return found
        found.faithfulness = quality.faithfulness(
            explained, self._game(explained.regions), self._rng(_DELETION)
        )
        if self._recipe.repeat and not (again := self.explain(self._recipe.method, _REPEAT)).flat:
            found.stability = quality.correlation(explained, again)
            found.top_iou = quality.top_overlap(explained, again)
        if self._recipe.against:
            other = self.explain(self._recipe.against, _OTHER)
            pair = explained.over(self.superpixels), other.over(self.superpixels)
            if not any(each.flat for each in pair):
                found.agreement = quality.correlation(*pair)
        return found

    def _game(self, regions: np.ndarray) -> masking.Game:
        def score(masked: np.ndarray) -> float:
            return self._explainer.scores(masked)[self.target]

        return masking.game(self.resized, regions, self._recipe.fill, score, self._explainer.pool.map)

    def _rng(self, stream: int) -> np.random.Generator:
        """Seeded by the pixels too, so that images draw independent samples whatever their order."""
        return np.random.default_rng([self._recipe.seed, stream, zlib.crc32(self.resized.tobytes())])

    def _as_seen(self, boxes: np.ndarray, relative: bool) -> np.ndarray:
        return self._framing.to_input(boxes * (self.size * 2) if relative else boxes)
