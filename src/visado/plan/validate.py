"""What one table of a plan may require of another. `located` adds the table's name to a ValueError."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from visado.errors import PlanError, unknown
from visado.plan.dataset_spec import Dataset
from visado.plan.schema import Plan


@contextmanager
def located(table: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise PlanError(f"{table}: {error}") from None


def require_known(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise ValueError(unknown(kind, name, known))


def require_binary(name: str, dataset: Dataset) -> None:
    if not dataset.is_binary:
        raise ValueError(f"datasets.{name} needs `positive` and `negative`, the labels to flag and not to")


def require_model(plan: Plan) -> None:
    if plan.model.path is None:
        raise ValueError("this check needs the model file; give `path` under [model]")


def require_images(plan: Plan, dataset: str) -> None:
    if not dataset or plan.datasets[dataset].images is None:
        lacking = f", and datasets.{dataset} has none" if dataset else ""
        raise ValueError(f"this check needs a `dataset` that has `images`{lacking}")
