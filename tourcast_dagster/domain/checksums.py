"""Checksums of values and of source files, for cache keys and release fingerprints."""

from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parents[1]


def hash_values(*values: object) -> str:
    return sha256(repr(values).encode()).hexdigest()[:32]


def hash_files(paths: Iterable[Path]) -> str:
    """Hash the files' names and contents, independently of their directory and line endings."""
    return hash_values(*((path.name, path.read_bytes().replace(b"\r\n", b"\n")) for path in sorted(paths)))


@cache
def hash_package() -> str:
    """Hash every module, template, SQL file and dictionary file of the package and of `sql`, at any depth."""
    directories = (PACKAGE_DIRECTORY, Path(str(files("tourcast_dagster.sql"))))
    paths = {path for directory in directories for path in directory.rglob("[!.]*.*")}
    return hash_files(path for path in paths if "__pycache__" not in path.parts and path.is_file())
