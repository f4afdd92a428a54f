"""The settings of a derived measure, and the dependency order of datasets and derived measures."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from pydantic import Field, field_validator

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.config.section import Section
from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.domain.formula import PERIOD_DAYS, list_names, parse_formula


class Derived(Section):
    formula: str = Field(
        description=f"Datasets, other derived measures, numbers and `{PERIOD_DAYS}`, with `+ - * /` and parentheses."
    )
    label: str | None = Field(None, description="What the measure is called, such as `Length of stay`.")
    unit: str | None = Field(None, description="Its unit, such as `$` or `nights`. `%` implies a ceiling of 100.")
    scale: float = Field(1.0, gt=0, description="How many units a value of 1 stands for.")

    @field_validator("formula")
    @classmethod
    def _validate_formula(cls, text: str) -> str:
        if not set(list_names(parse_formula(text))) - {PERIOD_DAYS}:
            raise ValueError("the formula names no dataset.")
        return text

    def list_operands(self) -> list[str]:
        return [name for name in list_names(parse_formula(self.formula)) if name != PERIOD_DAYS]


def sort_by_dependency(datasets: Mapping[str, Dataset], derived: Mapping[str, Derived]) -> list[str]:
    """Return every name after those that it depends on. Raise for an unknown name or a cycle."""
    # By name, then by dependency: the setting that declares it.
    graph: dict[str, dict[str, str]] = {}
    for name, dataset in datasets.items():
        references = {"weight_dataset": dataset.weight_dataset, "ratio_to": dataset.ratio_to}
        graph[name] = {other: f"datasets.{name}.{key}" for key, other in references.items() if other}
    for name, measure in derived.items():
        if name.lower() in (PERIOD_DAYS, *map(str.lower, datasets)):
            raise TourcastError(f"derived.{name}: the name is already a dataset's, or is built in. Choose another.")
        graph[name] = dict.fromkeys(measure.list_operands(), f"derived.{name}.formula")
    for name, dependencies in graph.items():
        choices = [*datasets, *(derived if name in derived else ())]
        for other, key in dependencies.items():
            if other in derived and other not in choices:
                raise TourcastError(f"{key}: '{other}' is a derived measure. Name a dataset.")
            if other not in choices:
                hint = suggest_choice(other, [choice for choice in choices if choice != name])
                raise TourcastError(f"{key}: there is no dataset '{other}'. {hint}".strip())
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        steps = [f"{graph[name][other]} names '{other}'" for name, other in pairwise(error.args[1][::-1])]
        raise TourcastError(f"The settings form a cycle: {', and '.join(steps)}. Remove one of them.") from None
