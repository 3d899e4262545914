"""A Hypothesis search for the simplest image on which a model's outputs are unusable."""

import random
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from hypothesis import HealthCheck, Phase, find, settings
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import NoSuchExample

from visado.errors import ModelError
from visado.images.perturbations import perturb
from visado.models.machine import usable_cores
from visado.models.pipeline import Model
from visado.plan.model_spec import ModelSpec

SIZES = [(64, 64), (1, 1), (2, 3), (4096, 4), (4, 4096), (640, 480)]  # Width and height, simplest first.
EXAMPLES = 40


class OddImage(NamedTuple):
    content: str
    size: tuple[int, int]
    change: tuple[str, float] | None = None

    def __str__(self) -> str:
        change = "" if self.change is None else " under {} {:g}".format(*self.change)
        return f"{self.content} of {self.size[0]} x {self.size[1]} pixels{change}"


def breaking_input(
    spec: ModelSpec, photo: np.ndarray, strengths: Mapping[str, Sequence[float]], seed: int, scratch: Path
) -> str | None:
    """The input and what goes wrong on it, or None if the search finds nothing."""
    contents = {
        "an all-black image": np.zeros((1, 1, 3), np.uint8),
        "an all-white image": np.full((1, 1, 3), 255, np.uint8),
        "an image from the dataset": photo,
    }
    changes = st.one_of(
        [st.tuples(st.just(name), st.floats(min(s), max(s))) for name, s in strengths.items()]
    )
    sizes = st.sampled_from(SIZES)
    searches = [
        st.builds(
            OddImage, st.sampled_from(list(contents)), sizes, st.none()
        ),  # Small enough to be tried whole.
        st.builds(OddImage, st.sampled_from(list(contents)), sizes, changes),
    ]
    limits = settings(
        max_examples=EXAMPLES,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
    )
    set_hypothesis_home_dir(scratch)
    with Model(spec, usable_cores()) as model:
        model.load()

        @cache
        def fault(trial: OddImage) -> str | None:
            pixels = cv2.resize(contents[trial.content], trial.size, interpolation=cv2.INTER_AREA)
            try:
                model.predict(pixels if trial.change is None else perturb(pixels, *trial.change, seed))
            except ModelError as error:
                return error.public
            return None

        for trials in searches:
            try:
                simplest = find(
                    trials, lambda trial: bool(fault(trial)), settings=limits, random=random.Random(seed)
                )
            except NoSuchExample:
                continue
            return f"{simplest}: {fault(simplest)}"
    return None
