"""The top level of `tourcast.toml`."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, model_validator

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.config.derived import Derived, sort_by_dependency
from tourcast_dagster.config.section import Section, validate_section
from tourcast_dagster.config.spans import Scenario
from tourcast_dagster.domain.errors import TourcastError

DEFAULT_MODEL = "tourcast"

Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]


class Settings(Section):
    title: str = Field("Tourism demand forecast", description="The heading of the report.")
    schedule: str = Field("0 6 20 * *", description="When the scheduled run starts, as a cron line in UTC.")
    review: bool = Field(False, description="Every run leaves a draft, for you to publish.")
    simulated: bool = Field(False, description="Label every output as simulated, and never call its data stale.")
    workers: int | None = Field(None, ge=1, description="Processes that fit models. Without it, one a core.")
    scheduler: str | None = Field(None, description="The address of a Dask scheduler that takes the fits.")
    publish_to: Path | None = Field(None, description="A folder that also gets the live release's files.")
    keep_releases: int = Field(12, ge=1, description="How many recent releases keep their bulky files.")
    datasets: dict[Identifier, Dataset] = Field(min_length=1, description="The datasets, by name.")
    derived: dict[Identifier, Derived] = Field({}, description="Measures computed from the datasets, by name.")
    scenarios: dict[str, Scenario] = Field({}, description="Named what-ifs of every dataset.")
    models: dict[str, dict[str, Any]] = Field({}, description="Each model's own settings.")
    sources: dict[str, dict[str, Any]] = Field({}, description="Each source's own settings.")

    @model_validator(mode="after")
    def _validate_dependencies(self) -> Self:
        sort_by_dependency(self.datasets, self.derived)
        return self


def read_settings(path: Path) -> Settings:
    try:
        return validate_section(Settings, tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, TourcastError) as error:
        raise TourcastError(f"{path}: {error}") from None
