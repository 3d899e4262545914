"""The user's own functions and Python models, through whole runs."""

import hashlib
import os
import re
import zipfile

import pytest
from checking import checked, refused

from visado.session.verification import verify_archive

SOURCE = "import numpy as np\ndef load():\n    return lambda x: x.mean(axis=(2, 3)) @ (12 * np.eye(3) - 5)\n"
FLIPS = "def both(image, run):\n    return (run(image) + run(image[:, ::-1])) / 2\n"


@pytest.fixture
def leaves(project):
    project.add_classifier(each=12)
    project.plan["visado"]["diagnose"] = False
    project.plan["gates"]["quality"] = {"min": {"accuracy": 0.8}}
    return project


def use(project, key, text, name):
    (project.path / "own.py").write_text(text)
    table = project.plan["model"]
    table["preprocess"]["size"] = [16, 16]
    (table["preprocess"] if key == "function" else table)[key] = f"own.py:{name}"


def accuracy(project):
    return checked(project).entry("quality", "accuracy")["estimate"]


@pytest.mark.parametrize(
    ("key", "body"),
    [
        ("function", "def f(image): return image[..., helper.order()]"),
        ("decode", "def f(outputs): return outputs['logits'][0, helper.order()]"),
        ("predict", "def f(image, run): return run(image)[helper.order()]"),
        ("path", "def f(): return lambda x: 12 * x.mean(axis=(2, 3))[:, helper.order()] - 5"),
    ],
)
def test_no_edit_to_a_module_or_to_what_it_reads_leaves_a_stale_output(leaves, key, body):
    use(leaves, key, f"import helper\n{body}\n", "f")
    helper, table = leaves.path / "helper.py", leaves.path / "order.txt"
    helper.write_text("READ = open('order.txt').read()\ndef order(): return list(map(int, READ))[::+1]\n")
    table.write_text("012")
    assert accuracy(leaves) == 1
    table.write_text("120")
    assert accuracy(leaves) == 0
    before = helper.stat()
    helper.write_text(helper.read_text().replace("+1", "-1"))
    os.utime(helper, ns=(before.st_atime_ns, before.st_mtime_ns))  # As a .pyc would still accept it.
    assert accuracy(leaves) == pytest.approx(1 / 3)


def test_the_archive_holds_the_hash_of_the_code_and_not_its_path(leaves):
    use(leaves, "predict", "open('ran', 'a').write('x')\n" + FLIPS, "both")
    (model,) = checked(leaves).verdict["provenance"]["models"]
    assert hashlib.sha256((leaves.path / "own.py").read_bytes()).hexdigest() in model["settings"]["predict"]
    assert (leaves.path / "ran").read_text() == "x"  # Once by the run, and never by verify.
    with zipfile.ZipFile(leaves.reports / "evidence.zip") as archive:
        assert [name for name in archive.namelist() if b"own.py" in archive.read(name)] == []


@pytest.mark.parametrize(
    "gate",
    [
        {"min": {"accuracy": 0.8}},
        {"check": "latency", "max": {"median_ms": 9}},
        {"check": "explanations", "min": {"faithfulness": 0}},
    ],
)
def test_an_exception_shows_the_users_traceback_and_the_image(leaves, gate):
    leaves.plan["gates"]["quality"] = gate
    use(leaves, "function", "def crop(image):\n    raise KeyError('Jane Doe')\n", "crop")
    run = leaves.run()
    assert run.verdict["verdict"] == "INCOMPLETE"
    assert 'own.py", line 2, in crop' in run.output and "photo-" in run.output
    assert "pipeline.py" not in run.output and "Jane" not in str(run.verdict)


@pytest.mark.parametrize(
    ("key", "text", "name"),
    [
        ("path", SOURCE, "load"),
        ("predict", FLIPS, "both"),
        ("function", "def f(x): return x[len(x) // 8 :]", "f"),
    ],
)
def test_the_other_checks_work(leaves, key, text, name):
    use(leaves, key, text, name)
    leaves.plan["gates"] |= {
        "file": {"check": "model", "report_only": True},
        "speed": {"check": "latency", "max": {"median_ms": 5000}, "rounds": 8, "threads": 1},
        "steady": {"check": "robustness", "perturbations": {"blur": [1.0]}, "max": {"flip_rate": 0.2}},
    }
    assert checked(leaves).verdict["verdict"] == "PASS"


@pytest.mark.parametrize(
    ("key", "body", "method", "message"),
    [
        ("function", "def f(x): return x[8:]", "lime", None),
        ("predict", "def f(x, run): return run(x)", "lime", "`predict` makes several"),
        ("decode", "def f(outputs): return outputs", "grad-cam", "through `decode`"),
        ("path", "def f(): ...", "grad-cam", "a classifier in ONNX"),
    ],
)
def test_explanations_work_or_are_refused(leaves, key, body, method, message):
    use(leaves, key, body, "f")
    small = {"images": 2, "samples": 40, "superpixels": 10, "report_only": True}
    leaves.plan["gates"]["maps"] = {"check": "explanations", "method": method} | small
    if message:
        assert message in refused(leaves)
    else:
        assert checked(leaves).entry("quality", "accuracy")["estimate"] == 1
        assert "LIME on 2 images" in (leaves.reports / "verdict.json").read_text()


def test_diagnosis_looks_through_the_users_function(project):
    project.add_classifier()
    use(project, "function", "def f(x): return x[..., ::-1]", "f")
    project.plan["gates"]["quality"] = {"min": {"accuracy": 0.8}}
    (cause,) = checked(project).verdict["causes"]
    assert "BGR" in cause["cause"]


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        ("visado", {"scheduler": "tcp://127.0.0.1:1"}, "remove `scheduler`"),
        ("gates", {"file": {"check": "model", "max": {"size_mb": 1}}}, "runs in Python"),
        ("model", {"decode": "own.py"}, '"file.py:name"'),
        ("model", {"decode": "absent.py:f"}, "does not exist"),
    ],
)
def test_what_cannot_work_is_a_plan_error(leaves, table, keys, message):
    use(leaves, "path", SOURCE, "load")
    leaves.plan[table] |= keys
    assert message in refused(leaves)


def test_a_pass_says_that_only_the_source_of_a_callable_is_hashed(leaves):
    use(leaves, "path", SOURCE, "load")
    (caveat,) = checked(leaves).verdict["rests_on"]
    assert caveat.startswith("Only the source of the model is hashed")
    (fault,) = verify_archive(leaves.reports / "evidence.zip", leaves.path / "own.py:load").faults
    assert "cannot be confirmed" in fault


@pytest.mark.parametrize(
    ("key", "text", "image"),
    [
        ("function", "def f(image): raise KeyError", "photo-"),
        ("decode", "def f(outputs): raise KeyError", "photo-"),
        ("predict", "def f(image, run): raise KeyError", "photo-"),
        ("path", "def f(): return lambda x: x.mean(axis=(2, 3)) if x.any() else {}[0]", "an all-black image"),
    ],
)
def test_an_exception_in_the_contract_names_the_image(leaves, key, text, image):
    leaves.plan["gates"]["file"] = {"check": "model", "report_only": True}
    use(leaves, key, text, "f")
    run = leaves.run("-k", "file")
    assert re.search(rf"KeyError.*\n\s+on .*{image}", run.output), run.output
    assert "photo-" not in str(run.verdict)
