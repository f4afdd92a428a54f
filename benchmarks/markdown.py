"""Markdown formatting of benchmark results."""

from collections.abc import Iterable, Sequence


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def format_comparison(value: float | None, reference: float | None, format_spec: str = ".2f") -> str:
    """Return "value (reference)". A missing value is "-", and a missing reference is omitted."""
    return ("-" if value is None else f"{value:{format_spec}}") + (
        "" if reference is None else f" ({reference:{format_spec}})"
    )
