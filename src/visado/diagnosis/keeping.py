"""What diagnosis keeps of a result: the result itself, or its tally beside the truth and the reference."""

from collections.abc import Callable

import numpy as np

from visado.diagnosis.trials import Trials
from visado.evidence.runner import Runner
from visado.inference.passes import Source
from visado.models.predictor import Predictor
from visado.tasks.tallier import Packed

Keep = Callable[[Predictor, np.ndarray], np.ndarray]  # Takes a model and its result for one image.
Keeper = Callable[[int, np.ndarray], Keep]  # Takes a case and its pixels.


def keeping(runner: Runner, sample: Trials) -> Keeper:
    dataset, against = sample.gate.dataset, sample.against
    if (tallier := runner.tallier(dataset)) is None:
        return lambda case, pixels: lambda model, result: result
    reference = runner.results_again(Source(dataset, against), tallier) if against else None

    def for_image(case: int, pixels: np.ndarray) -> Keep:
        beside = reference(case, pixels) if reference else None
        return lambda model, result: tallier.tally(
            case, Packed(model.task.pack(result), model.task.spec.classes), beside
        )

    return for_image
