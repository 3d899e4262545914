"""Field types that every table of the plan shares."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationInfo,
    model_validator,
)

from visado.errors import unknown

REDACTED = "redacted"


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, table: Any) -> Any:
        if isinstance(table, dict) and cls.model_config["extra"] == "forbid":
            for key in table:
                if key not in cls.model_fields:
                    raise ValueError(unknown("key", key, cls.model_fields))
        return table


def locate(path: Path, info: ValidationInfo) -> Path:
    """Paths are relative to the plan. An archived plan has no folder, and its paths are never opened."""
    folder = (info.context or {}).get("folder")
    if folder is None:
        return path
    located = Path(folder, path.expanduser())
    if not located.exists():
        raise ValueError(f"{located} does not exist; paths are relative to the plan and use forward slashes")
    return located


def _as_text(label: Any) -> Any:
    return str(label) if isinstance(label, int | float) else label


# Whatever is dumped as JSON may be shared, so paths do not survive it.
Redacted = PlainSerializer(lambda _: REDACTED, when_used="json-unless-none")
Location = Annotated[Path, AfterValidator(locate), Redacted]
Label = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | float | bool)]
Number = Annotated[float, Field(strict=True)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Confidence = Annotated[Number, Field(ge=0.5, lt=1)]
Count = Annotated[int, Field(strict=True, ge=1)]
FoldCount = Annotated[Count, Field(ge=2, le=100)]
GateOn = Literal["bound", "estimate"]
