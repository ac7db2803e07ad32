"""Checked, frozen options, with mistakes worded for users."""

from difflib import get_close_matches
from typing import Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from rainahead.runtime.errors import RainaheadError

ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return [value] if isinstance(value, int | float) else value


LISTED = BeforeValidator(_as_list)
"""A list may come as text with commas, or as one number."""


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, **values: Any) -> Self:
        """Check `values`; None leaves an option at its default."""
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            raise RainaheadError(" ".join(cls._explain(fault) for fault in error.errors())) from None

    @classmethod
    def _explain(cls, fault: Any) -> str:
        reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
        if not fault["loc"]:
            return f"{reason}."
        name = str(fault["loc"][0])
        if fault["type"] == "missing":
            return f"Option {name} is required."
        if fault["type"] != "extra_forbidden":
            return f"Option {name} = {fault['input']!r}: {reason}."
        if close := get_close_matches(name, cls.model_fields, n=1, cutoff=0.75):
            return f"Unknown option {name!r}. Did you mean {close[0]!r}?"
        return f"Unknown option {name!r}. The options are: {', '.join(sorted(cls.model_fields))}."
