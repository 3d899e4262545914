"""How time and memory grow with the number of images."""

import labelled_sets
import workloads
from bench import SCRIPTS

from jobs.fixed_costs import stored_plan


def cost_row(job, cost, size):
    print(f"| {job} | {cost.seconds:.1f} s | peak {cost.peak_mb:.0f} MB | {size} | |", flush=True)


def scale(bench):
    """Time and peak memory at a tenth of the largest size, and at that size."""
    for images in (10_000, 100_000):
        folder = workloads.tiny_pngs(bench.work / f"tiny-{images}", images)
        from_images = bench.screening_plan(folder)
        from_images["model"]["path"] = str(workloads.EXAMPLE_PLAN.parent / "fixtures" / "detector.onnx")
        outlined = labelled_sets.outlined_images(
            bench.work / f"outlined-{images}", images, (48, 32), 32, (4, 8)
        )
        plans = {
            f"Six experiments, {images:,} images, {images * 50:,} stored detections": stored_plan(
                bench, images, images * 50
            ),
            f"The example's detector on {images:,} small images": from_images,
            f"A segmenter of five classes on {images:,} small images": labelled_sets.segmentation_plan(
                outlined
            ),
        }
        for job, plan in plans.items():
            cost = bench.visado(plan)
            report = (bench.run_folder / "reports" / "report.html").stat().st_size / 1e6
            cost_row(job, cost, f"report {report:.2f} MB")
            archive = (bench.run_folder / "reports" / "evidence.zip").stat().st_size / 1e6
            cost = bench.time(SCRIPTS / "visado", "verify", codes=(0,))
            cost_row("`visado verify` on that archive", cost, f"archive {archive:.0f} MB")


JOBS = [scale]
