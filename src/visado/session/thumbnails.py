"""Thumbnails of the worst errors, drawn as on the review page. They are made only with show_images."""

from visado.checks.check import checks_of
from visado.evidence import views
from visado.evidence.records import Experiment
from visado.evidence.runner import Runner
from visado.exhibits.parts import Picture
from visado.images.reduced import thumbnail, to_jpeg
from visado.inference.passes import Source
from visado.review.drawing import draw
from visado.review.pictures import Painter

PER_GATE = 4
MOST_IN_ALL = 24


def add_thumbnails(runner: Runner, experiments: list[Experiment]) -> None:
    store, painter = runner.store, Painter(runner)
    with_errors = [
        part for part in experiments if part.worst and part.dataset and store.cases(part.dataset).paths
    ]
    for part in with_errors[: MOST_IN_ALL // PER_GATE]:
        assert part.worst and part.dataset
        names, source = views.case_names(store, part.dataset), Source(part.dataset)
        reviewed = checks_of(store.plan)[part.gate].reviewed(store)
        reviews = next(
            (store.task.review(own.answers[-1]) for own in reviewed if own.sources[-1] == source), []
        )
        for row in part.worst.rows[:: max(1, len(part.worst.rows) // PER_GATE)][:PER_GATE]:
            pixels = painter.pixels(source, case := names.index(str(row[0])))
            small = thumbnail(pixels)
            said = [
                f"{column} {cell}"
                for column, cell in zip(part.worst.columns, row, strict=True)
                if isinstance(cell, str) and cell
            ]
            legend = painter.paint(small, source, case, pixels) or draw(
                small, len(small) / len(pixels), [line for own in reviews for line in own.outlines(case)]
            )
            caption = "; ".join(filter(None, [", ".join(said), legend]))
            store.pictures.setdefault(part.gate, []).append(Picture(caption=caption, jpeg=to_jpeg(small)))
