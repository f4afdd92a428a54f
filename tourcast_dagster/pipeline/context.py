"""The options and open resources of one workspace run."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

from tourcast_dagster.config.settings import Settings
from tourcast_dagster.pipeline.forecast_steps import ProgressCallback
from tourcast_dagster.store.raw import RawLog
from tourcast_dagster.store.table_store import TableStore
from tourcast_dagster.store.warehouse import Warehouse
from tourcast_dagster.store.workspace import Workspace


@dataclass(frozen=True)
class RunOptions:
    offline: bool = False
    draft: bool = False
    as_of: date | None = None
    # Download drivers only if there is new demand.
    if_new: bool = False
    # Do not publish an existing draft that is awaiting review.
    unattended: bool = False


@dataclass(frozen=True)
class Reporter:
    log_message: Callable[[str], None] = lambda text: None
    report_progress: ProgressCallback = lambda activity, fraction: None


@dataclass(frozen=True, eq=False)
class RunContext:
    workspace: Workspace
    settings: Settings
    options: RunOptions
    log: RawLog
    warehouse: Warehouse
    tables: TableStore
    today: date
    reporter: Reporter
    # The replay that gives a simulated workspace its first live release.
    is_seed: bool = False

    @property
    def is_replay(self) -> bool:
        return self.options.as_of is not None

    @property
    def is_draft(self) -> bool:
        return self.options.draft or self.settings.review
