"""Options of a model whose `configuration = "paper"` preset reproduces its paper's setup."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field, model_validator

from tourcast_dagster.models.interface import ModelOptions


class Configurable(ModelOptions):
    # The paper's value of each option that differs from the default.
    PAPER: ClassVar[Mapping[str, Any]] = {}

    configuration: Literal["default", "paper"] = Field(
        "default", description="`paper` takes the study's own inputs and settings, and demand as it was."
    )

    @model_validator(mode="before")
    @classmethod
    def _apply_paper_preset(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and data.get("configuration") == "paper":
            return {"disruptions": False, **cls.PAPER, **data}
        return data

    @property
    def paper(self) -> bool:
        return self.configuration == "paper"
