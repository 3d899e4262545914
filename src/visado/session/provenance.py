"""The hashes and versions behind a verdict. None of it names a user, a host or a path."""

import hashlib
import platform
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from visado.errors import ModelError
from visado.evidence.records import ModelFile, Provenance
from visado.inference.jobs import PIXEL_LIBRARIES
from visado.models.formats import format_of
from visado.models.machine import cpu_name
from visado.models.metadata import file_hashes, read_info
from visado.models.python_models import weights_hash
from visado.models.user_code import forget_code, source_hash
from visado.plan.functions import file_of, function_name
from visado.plan.model_spec import ModelSpec
from visado.plan.schema import Plan
from visado.tasks.registry import task_of
from visado.versions import release, version_of

ALWAYS_USED = ("pytest", "numpy", "scipy", "pandas", "sklearn", "matplotlib")
MODEL_PACKAGES = ("onnxruntime", "ai_edge_litert", "pytest_benchmark", *PIXEL_LIBRARIES)


def provenance(plan: Plan, path: Path) -> Provenance:
    forget_code()  # So that the code that runs is the code that is hashed here.
    models = model_files(plan)
    environment = {
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": cpu_name(),
    }
    paths = [spec.path for spec in (plan.model, *plan.references.values()) if spec.path]
    torch = ("torch",) if {"python", "pt2"} & set(map(format_of, paths)) else ()
    for name in ALWAYS_USED + (MODEL_PACKAGES + torch if models else ()):
        for owner in filter(None, (version_of(name) or "").split(", ")):
            environment.update([owner.partition(" ")[::2]])
    return Provenance(
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        visado=release(),
        plan_sha256=hashlib.sha256(path.read_bytes()).hexdigest(),
        git_commit=_git_commit(path.parent),
        models=models,
        environment=environment,
    )


def model_files(plan: Plan) -> list[ModelFile]:
    specs = {"candidate": plan.model, **plan.references}
    return [found for role, spec in specs.items() if (found := _model_file(role, spec))]


def _model_file(role: str, spec: ModelSpec) -> ModelFile | None:
    if spec.path is None or spec.preprocess is None:
        return None
    try:
        hashes, size = file_hashes(spec.path), read_info(spec.path).size_bytes
    except ModelError:  # The gates report why. The file that failed them is still worth naming.
        content = file.read_bytes() if (file := file_of(spec.path)).is_file() else b""
        hashes, size = [hashlib.sha256(content).hexdigest()], len(content)
    is_code, weights = "path" in spec.code, None
    with suppress(ModelError):  # The gates report a model that does not load.
        weights = weights_hash(spec.path) if is_code else None
    parts = [*hashes, weights] if weights else hashes
    settings = {
        "output": spec.output,
        "classes": ", ".join(spec.classes),
        "providers": ", ".join(spec.providers),
    }
    settings |= task_of(spec).settings()
    steps = spec.preprocess.model_dump(mode="json", exclude_none=True, exclude={"function"})
    steps |= {key: _described(function) for key, function in spec.code.items() if key != "path"}
    return ModelFile(
        role=role,
        name=spec.path.name,
        sha256=parts[0] if len(parts) == 1 else hashlib.sha256("".join(parts).encode()).hexdigest(),
        files=hashes,
        size_mb=size / 1e6,
        settings={key: str(value) for key, value in (settings | steps).items()},
        is_code=is_code,
        weights=weights,
    )


def _described(function: Path) -> str:
    digest = source_hash(function) if file_of(function).is_file() else "missing"
    return f"{function_name(function)}, SHA-256 {digest}"


def _git_commit(folder: Path) -> str | None:
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        lines = subprocess.run(
            command, cwd=folder, capture_output=True, check=True, timeout=20
        ).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return None
    changed = any(not line.startswith(b"#") for line in lines)
    return lines[0].decode().removeprefix("# branch.oid ") + (" with uncommitted changes" if changed else "")
