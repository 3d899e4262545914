"""What visado is measured against: baselines.py plain|bare|ultralytics MODEL IMAGES."""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ.update(ORT_DISABLE_TELEMETRY="1", YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false")


def plain(model, images):
    """The loop that people write: OpenCV and onnxruntime with their default settings."""
    import cv2
    import numpy as np
    import onnxruntime

    session = onnxruntime.InferenceSession(model)
    (port,) = session.get_inputs()
    for path in images:
        pixels = cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB)
        resized = cv2.resize(pixels, port.shape[:1:-1]).astype(np.float32) / 255
        session.run(None, {port.name: resized.transpose(2, 0, 1)[None]})


def bare(model, images):
    """The limit: no image is read, and each core runs the model on a tensor that is already there."""
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    (port,) = session.get_inputs()
    feeds = {port.name: np.random.default_rng(0).random(port.shape, np.float32)}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda _: session.run(None, feeds), images))


def ultralytics(model, images):
    from ultralytics import YOLO

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for part in ("images", "labels"):
            (folder / part).mkdir()
        for path in images:
            (folder / "images" / path.name).symlink_to(path)
            (folder / "labels" / f"{path.stem}.txt").write_text("0 0.5 0.5 0.1 0.1\n")
        (folder / "data.yaml").write_text(f"path: {folder}\ntrain: images\nval: images\nnc: 6\n")
        # Ultralytics downloads a font for its plots unless one is there.
        sys.modules["ultralytics.data.utils"].check_font = lambda *_: None
        YOLO(model, task="detect").val(data=folder / "data.yaml", conf=0.05, plots=False, project=scratch)


if __name__ == "__main__":
    name, model, folder = sys.argv[1:]
    {"plain": plain, "bare": bare, "ultralytics": ultralytics}[name](model, sorted(Path(folder).iterdir()))
