"""Dagster's SQLite event log, with connections that stay open for a run."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import sqlalchemy
from dagster._core.storage.event_log import SqliteEventLogStorage

_INDEX_SHARD = "index"
_BUSY_TIMEOUT_SECONDS = 30


class PooledEventLogStorage(SqliteEventLogStorage):
    """Write the same files as `SqliteEventLogStorage`, through one engine for each shard.

    The base class creates an engine for each statement, so SQLAlchemy recompiles it and SQLite checkpoints its
    write-ahead log. That takes about half of the time of a small workspace's run.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._engines: dict[str, sqlalchemy.Engine] = {}
        super().__init__(*args, **kwargs)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "PooledEventLogStorage":
        return cls(inst_data=inst_data, **config_value)

    def run_connection(self, run_id: str | None = None) -> AbstractContextManager[sqlalchemy.Connection]:
        if run_id and run_id not in self._engines:
            # The base class creates a run's database on its first connection.
            with super().run_connection(run_id):
                pass
        return self._begin_transaction(run_id or _INDEX_SHARD)

    def index_connection(self) -> AbstractContextManager[sqlalchemy.Connection]:
        return self._begin_transaction(_INDEX_SHARD)

    def has_table(self, table_name: str) -> bool:
        with self.index_connection() as connection:
            return connection.dialect.has_table(connection, table_name)

    def dispose(self) -> None:
        super().dispose()
        while self._engines:
            self._engines.popitem()[1].dispose()

    @contextmanager
    def _begin_transaction(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        if shard not in self._engines:
            self._engines[shard] = _create_engine(self.conn_string_for_shard(shard))
        with self._engines[shard].begin() as connection:
            yield connection


def _create_engine(url: str) -> sqlalchemy.Engine:
    engine = sqlalchemy.create_engine(url, connect_args={"timeout": _BUSY_TIMEOUT_SECONDS})
    # With a write-ahead log, NORMAL omits the fsync of each commit. A power loss can then lose the last events,
    # but cannot corrupt the database.
    sqlalchemy.event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = NORMAL"))
    return engine
