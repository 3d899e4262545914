"""What is asked of each image, and what comes back. A plan imports this, so it stays light."""

from dataclasses import dataclass
from typing import Literal

Method = Literal["lime", "grad-cam", "shap"]
Fill = Literal["image-mean", "superpixel-mean", "black"]

INSTEAD = "LIME and SHAP need only the model's outputs: name them in `method` and, for `agreement`, `against`"


@dataclass(frozen=True)
class Recipe:
    method: Method = "lime"
    samples: int = 1000
    superpixels: int = 50
    fill: Fill = "image-mean"
    layer: str | None = None
    seed: int = 42
    repeat: bool = False  # Explain again from other samples, for stability.
    against: Method | None = None  # Explain with this method too, for agreement.


@dataclass
class Measures:
    """One image's numbers. None was not asked for, or is undefined because a map is flat."""

    target: int
    score: float
    flat: bool
    r2: float | None = None
    stability: float | None = None
    top_iou: float | None = None
    faithfulness: float | None = None
    agreement: float | None = None
    pointing: bool | None = None  # None where the image has no box.
    chance: float | None = None  # The share of regions that `pointing` would accept.
