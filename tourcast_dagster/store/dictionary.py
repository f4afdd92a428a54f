"""The published tables' columns, types and comments, from `sql/dictionary/*.toml`."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    comment: str


@dataclass(frozen=True)
class Table:
    name: str
    description: str
    columns: tuple[Column, ...]


def read_sql_file(*path: str) -> str:
    return files("tourcast_dagster.sql").joinpath(*path).read_text(encoding="utf-8")


@cache
def load_table_definitions() -> dict[str, Table]:
    """Return the published tables by name, in the order of the dictionary's file names."""
    file_names = sorted(path.name for path in files("tourcast_dagster.sql").joinpath("dictionary").iterdir())
    shared, *subjects = (
        tomllib.loads(read_sql_file("dictionary", name)) for name in file_names if name.endswith(".toml")
    )
    tables = {}
    for subject in subjects:
        for name, table in subject["tables"].items():
            definitions = shared["columns"] | table.get("overrides", {})
            columns = tuple(Column(column, *definitions[column]) for column in table["columns"])
            tables[name] = Table(name, table["description"], columns)
    return tables
