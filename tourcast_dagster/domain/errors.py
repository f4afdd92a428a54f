"""The exception that users see without a traceback, and formatting for its messages."""

import errno
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class TourcastError(Exception):
    """The message states what is wrong, where (file, row, column, setting) and the remedy."""


@contextmanager
def translate_errors() -> Iterator[None]:
    """Convert disk, permission and memory errors into a `TourcastError` with a remedy."""
    try:
        yield
    except (TourcastError, BrokenPipeError):
        raise
    except Exception as error:
        # DuckDB, Polars and XlsxWriter wrap the system's error in classes of their own, and keep only its text.
        text, code = str(error), getattr(error, "errno", None)
        if code == errno.ENOSPC or any(
            marker in text for marker in ("No space left", "not enough space", "disk is full")
        ):
            remedy = "The disk is full. Free some space and run again"
        elif isinstance(error, PermissionError) or "Permission denied" in text or "Read-only file system" in text:
            remedy = "A file or directory is read-only, or open in another program. Unlock it and run again"
        elif isinstance(error, MemoryError):
            remedy = "Memory ran out. Use fewer markets, models or backtests"
        elif isinstance(error, OSError):
            remedy = "A file could not be read or written"
        else:
            raise
        raise TourcastError(f"{remedy}; nothing was lost. ({text})") from error


def suggest_choice(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the closest match to `word` in `choices`, or lists the choices."""
    by_casefold = {choice.casefold(): choice for choice in choices}
    if matches := get_close_matches(word.casefold(), by_casefold, n=1, cutoff=0.5):
        return f"Did you mean '{by_casefold[matches[0]]}'?"
    names = list(by_casefold.values())
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}." if names else ""


def format_names(names: Sequence[str], max_count: int = 4) -> str:
    return ", ".join(names[:max_count]) + (f" and {len(names) - max_count:,} more" if len(names) > max_count else "")
