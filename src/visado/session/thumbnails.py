"""Thumbnails of the worst errors, with what the model marks. They are made only with show_images."""

from visado.checks.explanations.overlay import thumbnail, to_jpeg
from visado.evidence import views
from visado.evidence.records import Experiment
from visado.evidence.runner import Runner
from visado.exhibits.parts import Picture
from visado.inference.passes import Source
from visado.inference.tallying import results_again

PER_GATE = 4
MOST_IN_ALL = 24


def add_thumbnails(runner: Runner, experiments: list[Experiment]) -> None:
    store = runner.store
    with_errors = [
        part for part in experiments if part.worst and part.dataset and store.cases(part.dataset).paths
    ]
    for part in with_errors[: MOST_IN_ALL // PER_GATE]:
        assert part.worst and part.dataset
        names = views.case_names(store, part.dataset)
        rows = part.worst.rows[:: max(1, len(part.worst.rows) // PER_GATE)][:PER_GATE]
        cases = [names.index(str(row[0])) for row in rows]
        for row, case, pixels in zip(rows, cases, runner.pixels(part.dataset, cases), strict=True):
            small = thumbnail(pixels)
            if store.has(source := Source(part.dataset)):
                store.task.draw(small, len(small) / len(pixels), store.outputs(source), case)
            said = [
                f"{column} {cell}"
                for column, cell in zip(part.worst.columns, row, strict=True)
                if isinstance(cell, str) and cell
            ]
            if tallier := runner.tallier(part.dataset):
                result = results_again(store.plan, source, tallier)(case, pixels)
                said.append(tallier.draw(small, case, result))
            store.pictures.setdefault(part.gate, []).append(
                Picture(caption=", ".join(said), jpeg=to_jpeg(small))
            )
