"""Reads the small text, JSON and YAML files that a plan names. Each raises a ValueError."""

import json
from pathlib import Path
from typing import Any

MAX_SMALL_MB = 5


def read_small_text(path: Path, limit_mb: int = MAX_SMALL_MB) -> str:
    try:
        if path.stat().st_size > limit_mb * 10**6:
            raise ValueError(f"{path} is past the limit of {limit_mb} MB; is this the right file?")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8; save it with that encoding") from None
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from None


def read_structured(path: Path) -> Any:
    """JSON or YAML. YAML's values all stay text, so that a class called `no` is not false."""
    import yaml

    text = read_small_text(path)
    try:
        return json.loads(text) if path.suffix.lower() == ".json" else yaml.load(text, yaml.BaseLoader)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{path} is not valid {path.suffix[1:].upper()}: {error}") from None
