"""A real PostgreSQL server on loopback. Import both fixtures: `from tests.postgres import database, server`."""

import os
import shutil
import socket
import subprocess
import tempfile
from itertools import count
from pathlib import Path
from urllib.parse import quote

import pytest

PASSWORD = "s3cret/p@ss"
_database_ids = count()


def _find_bin_directory():
    candidates = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    return Path(candidates[0]).resolve().parent if candidates[0] else None


class Server:
    def __init__(self, bin_directory, directory):
        self.bin_directory, self.directory = bin_directory, directory
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        (directory / "password").write_text(PASSWORD, encoding="utf-8")
        if self.user:
            shutil.chown(directory, self.user)
            shutil.chown(directory / "password", self.user)
        self._run_program(
            "initdb", "-U", "admin", "--pwfile=password", "-A", "password", "-E", "UTF8", "--no-locale", "-N"
        )
        with (directory / "data" / "postgresql.conf").open("a", encoding="utf-8") as settings:
            settings.write(f"listen_addresses = '127.0.0.1'\nport = {self.port}\n")
            settings.write("unix_socket_directories = ''\nfsync = off\n")

    def _run_program(self, program, *arguments):
        command = [self.bin_directory / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.directory, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self._run_program("pg_ctl", "start", "-l", "log")

    def crash(self):
        self._run_program("pg_ctl", "stop", "-m", "immediate")

    def url(self, database="postgres", user="admin"):
        return f"postgresql://{user}:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{database}"


def open_connection(url):
    from adbc_driver_postgresql import dbapi

    return dbapi.connect(url, autocommit=True)


def execute_sql(url, *statements):
    """Execute `statements` in one session, and return the last one's rows."""
    with open_connection(url) as connection, connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
            rows = cursor.fetchall()
        return rows


@pytest.fixture(scope="session")
def server():
    pytest.importorskip("adbc_driver_postgresql")
    if not (bin_directory := _find_bin_directory()):
        pytest.skip("PostgreSQL is not installed: initdb is neither on PATH nor under /usr/lib/postgresql")
    # Other users cannot access pytest's own temporary directories.
    with tempfile.TemporaryDirectory() as directory:
        instance = Server(bin_directory, Path(directory))
        instance.start()
        yield instance
        instance.crash()


@pytest.fixture
def database(server):
    """The address of a new, empty database."""
    name = f"test_{next(_database_ids)}"
    execute_sql(server.url(), f"CREATE DATABASE {name}")
    return server.url(name)
