"""Generates the reference pages from the code: `python -m docs.generate`. A test checks that they are current."""

import json
from pathlib import Path

from pydantic_core import PydanticUndefined, to_jsonable_python

from tourcast_dagster import registry
from tourcast_dagster.config import settings
from tourcast_dagster.config.dataset import Dataset, MarketSettings
from tourcast_dagster.config.derived import Derived
from tourcast_dagster.config.spans import Scenario, Window
from tourcast_dagster.models.interface import ModelOptions
from tourcast_dagster.sources.download_options import DownloadOptions
from tourcast_dagster.store.dictionary import load_table_definitions

SETTINGS_HEADER = """# Settings

A workspace's `tourcast.toml`. A mistyped key is refused, with the nearest valid one. This page is generated from the
code by `python -m docs.generate`.

Secrets come from the environment, and reach no log or table:

| variable | meaning |
|---|---|
| `TOURCAST_HOME` | The workspace, where `-w` is not given. |
| `TOURCAST_POSTGRES_URL` | The database into which the live release is loaded. |
| `TOURCAST_POSTGRES_SCHEMA` | Its schema; `tourcast` by default. |
| `TOURCAST_WEBHOOK_URL` | Gets a JSON message on a failed run, a held release, a rejected snapshot or stale demand. |
| `TOURCAST_OFFLINE` | If set, no run downloads anything. |
| `TOURCAST_DEBUG` | If set, errors come with a traceback. |
"""
TABLES_HEADER = """# Published tables

Every release holds these tables, in DuckDB and Parquet; the live one also in CSV and PostgreSQL. The same comments are
on the columns themselves. This page is generated from `sql/dictionary/` by `python -m docs.generate`.

`group` and `window` are reserved words in SQL: write `"group"`. In CSV alone, text that begins with `=`, `+`, `-` or
`@` has an apostrophe in front, so that no spreadsheet runs it.
"""


def _render_table(title, header, rows, description=""):
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (header, *rows)]
    return "\n".join(
        [
            "",
            title,
            "",
            *([description, ""] if description else []),
            lines[0],
            "|---" * len(header) + "|",
            *lines[1:],
            "",
        ]
    )


def _render_section(title, section, inherited=None):
    rows = []
    for name, field in section.model_fields.items():
        inherited_field = inherited.model_fields.get(name) if inherited else None
        if inherited_field is None or inherited_field.default != field.default:
            default = "required" if field.default is PydanticUndefined else to_jsonable_python(field.default)
            default_text = (
                default if default == "required" else "" if default in (None, [], {}) else f"`{json.dumps(default)}`"
            )
            rows.append((f"`{name}`", default_text, field.description or inherited_field.description))
    return _render_table(title, ("key", "default", "meaning"), rows) if rows else ""


def _group_by_options(load, names):
    grouped = {}
    for name in names:
        grouped.setdefault(load(name).options, []).append(f"`{name}`")
    return grouped.items()


def render_settings_page():
    parts = [
        SETTINGS_HEADER,
        _render_section("## Top level", settings.Settings),
        _render_section("## `[datasets.NAME]`", Dataset),
        _render_section("### `[datasets.NAME.market.MARKET]`", MarketSettings),
        _render_section("### `[datasets.NAME.windows.NAME]`", Window),
        _render_section("### `[datasets.NAME.scenarios.NAME]` and `[scenarios.NAME]`", Scenario),
        _render_section("## `[derived.NAME]`", Derived),
        _render_section("## `[sources.NAME]`\n\n### Every publisher", DownloadOptions),
    ]
    for options, names in _group_by_options(registry.load_source, registry.SOURCES):
        parts.append(
            _render_section(
                f"### {', '.join(names)}", options, DownloadOptions if issubclass(options, DownloadOptions) else None
            )
        )
    parts.append(_render_section("## `[models.NAME]`\n\n### Every model", ModelOptions))
    parts += [
        _render_section(f"### {', '.join(names)}", options, ModelOptions)
        for options, names in _group_by_options(registry.load_model, registry.MODELS)
    ]
    return "".join(parts)


def render_tables_page():
    return TABLES_HEADER + "".join(
        _render_table(
            f"## `{name}`",
            ("column", "type", "meaning"),
            [(f"`{column.name}`", column.type, column.comment) for column in table.columns],
            table.description,
        )
        for name, table in load_table_definitions().items()
    )


PAGES = {"settings.md": render_settings_page, "tables.md": render_tables_page}

if __name__ == "__main__":
    for name, render_page in PAGES.items():
        (Path(__file__).parent / "reference" / name).write_text(render_page(), encoding="utf-8", newline="\n")
