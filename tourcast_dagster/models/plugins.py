"""Users' models: a function `(history, horizon) -> values` or a `Model`, as an object or as `package.module:name`."""

import ast
import sys
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from functools import partial
from importlib import import_module, invalidate_caches
from inspect import signature
from itertools import count
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from pydantic import Field

from tourcast_dagster.domain.checksums import hash_files
from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.models.interface import Fitted, Market, Model, ModelOptions, Summary, each_market

ModelArgument = str | Model | Callable[..., Any]


class FunctionOptions(ModelOptions):
    disruptions: bool = Field(False, description="Keep disruptions and breaks out of the history.")


@dataclass(frozen=True)
class _ImportRecord:
    directories: tuple[Path, ...]
    # By top-level module name: its source files.
    sources: dict[str, list[Path]]
    code_hash: str


@dataclass(frozen=True, eq=False)
class Plugin:
    """A picklable reference, from which any process loads the model."""

    target: ModelArgument
    # Searched after the installed packages.
    directories: tuple[Path, ...] = ()

    def load_model(self) -> Model:
        if not isinstance(self.target, str):
            return _convert_to_model(self.target, repr(self.target))
        module_name, _, attribute = self.target.partition(":")
        self._import_module()
        module = import_module(module_name)
        if not hasattr(module, attribute):
            hint = suggest_choice(attribute, (name for name in vars(module) if not name.startswith("_")))
            raise TourcastError(f"Model '{self.target}': {module!r} has no attribute '{attribute}'. {hint}")
        return _convert_to_model(getattr(module, attribute), self.target)

    def hash_code(self) -> str:
        """An object may close over any state, so it gets a unique hash, and its fits are never reused."""
        return self._import_module().code_hash if isinstance(self.target, str) else uuid4().hex

    def _import_module(self) -> _ImportRecord:
        """Import the target's module; again if its source has changed, since workers and notebooks are long-lived."""
        module_name, _, attribute = str(self.target).partition(":")
        if not all(part.isidentifier() for part in (*module_name.split("."), attribute)):
            raise TourcastError(f"Model '{self.target}': expected package.module:name, such as my_models:forecast.")
        if record := _imports.get(module_name):
            if record.directories == self.directories and record.code_hash == _hash_sources(record.sources):
                return record
            del _imports[module_name]
            for name in [name for name in sys.modules if name.partition(".")[0] in record.sources]:
                del sys.modules[name]
        other_paths = [path for path in sys.path if path not in _appended_paths]
        _appended_paths[:] = [str(path) for path in self.directories if str(path) not in other_paths]
        sys.path[:] = other_paths + _appended_paths
        invalidate_caches()
        try:
            import_module(module_name)
            sources = _find_sources(module_name.partition(".")[0], self.directories)
        except (Exception, SystemExit) as error:
            raise TourcastError(
                f"Model '{self.target}': importing '{module_name}' failed with {type(error).__name__}: {error}. "
                f"Modules are searched among the installed packages and in {', '.join(map(str, self.directories))}."
            ) from error
        _imports[module_name] = _ImportRecord(self.directories, sources, _hash_sources(sources))
        return _imports[module_name]


# Process-wide, like the `sys.path` and `sys.modules` that they describe.
_imports: dict[str, _ImportRecord] = {}
_appended_paths: list[str] = []
_workspace_directories: list[Path] = []
_objects: dict[str, Plugin] = {}


def set_workspace_directory(directory: Path) -> None:
    """Search `directory` for plug-in modules, before the current directory."""
    _workspace_directories[:] = [directory.resolve()]


def register_models(models: Iterable[ModelArgument], reserved_names: Container[str]) -> list[str]:
    """Return each model's name. An object is registered under its `__name__`, with a number if that is in use."""
    names: list[str] = []
    for model in models:
        if not isinstance(model, str):
            plugin, stem = Plugin(model), getattr(model, "__name__", "custom").strip("<>")
            candidates = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
            model = next(name for name in candidates if name not in names and name not in reserved_names)
            _objects[model] = plugin
        names.append(model)
    return names


def is_plugin(name: str) -> bool:
    return ":" in name or name in _objects


def get_plugin(name: str) -> Plugin:
    return _objects.get(name) or Plugin(name, tuple(dict.fromkeys((*_workspace_directories, Path.cwd()))))


def hash_plugins(names: Iterable[str]) -> dict[str, str]:
    return {name: get_plugin(name).hash_code() for name in names if is_plugin(name)}


def _convert_to_model(target: Any, label: str) -> Model:
    if isinstance(target, Model):
        return target
    try:
        signature(target).bind("history", "horizon")
    except (TypeError, ValueError) as error:
        raise TourcastError(f"Model '{label}' must be a function (history, horizon) or a Model: {error}.") from None
    return Model(each_market(partial(_fit_function, target)), FunctionOptions)


def _fit_function(function: Callable[..., Any], market: Market, options: ModelOptions) -> Fitted:
    """`history` is a new array that ends at the origin, with gaps interpolated linearly."""
    values = market.demand.values
    observed = np.flatnonzero(~np.isnan(values))
    forecast = function(np.interp(np.arange(len(values)), observed, values[observed]), market.horizon)
    return Fitted(lambda future: forecast, Summary(getattr(function, "__name__", "function")))


def _find_sources(package: str, directories: tuple[Path, ...]) -> dict[str, list[Path]]:
    """Return the files of `package`, and of every module in `directories` that it imports, directly or not."""
    module = sys.modules[package]
    locations = getattr(module, "__path__", None) or filter(None, [getattr(module, "__file__", None)])
    sources: dict[str, list[Path]] = {}
    pending = {package: list(map(Path, locations))}
    while pending:
        name, paths = pending.popitem()
        sources[name] = [file for path in paths for file in ([path] if path.is_file() else path.rglob("*.py"))]
        for imported in {name for file in sources[name] for name in _list_imports(file)} - sources.keys():
            pending[imported] = [root / f"{imported}{suffix}" for root in directories for suffix in ("", ".py")]
    return {name: files for name, files in sources.items() if files and name != "tourcast_dagster"}


def _list_imports(path: Path) -> set[str]:
    """Return the top-level names of the file's absolute imports, other than tourcast and the standard library."""
    nodes = list(ast.walk(ast.parse(path.read_bytes(), path))) if path.suffix == ".py" else []
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level]
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"tourcast_dagster"}


def _hash_sources(sources: dict[str, list[Path]]) -> str:
    return hash_files(file for files in sources.values() for file in files if file.exists())
