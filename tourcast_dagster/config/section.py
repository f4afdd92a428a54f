"""The base class of every table of settings, and its validation."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from tourcast_dagster.domain.errors import TourcastError, suggest_choice


class Section(BaseModel):
    """A table of settings. Each model and source declares its own as a subclass."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"there is no setting '{key}'. {suggest_choice(key, cls.model_fields)}")
        return data


SectionT = TypeVar("SectionT", bound=Section)


def validate_section(section: type[SectionT], data: Mapping[str, Any], key_prefix: str = "") -> SectionT:
    """Build a section, or raise an error that names each invalid key below `key_prefix`."""
    try:
        return section.model_validate(data)
    except ValidationError as error:
        problems = []
        for item in error.errors():
            key = ".".join(str(part) for part in (key_prefix, *item["loc"]) if part != "")
            message = item["msg"].removeprefix("Value error, ").replace("a valid tuple", 'a list, such as ["a", "b"]')
            problems.append(f"{key or 'top level'}: {message}")
        raise TourcastError("\n".join(problems)) from None
