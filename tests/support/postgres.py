"""A real PostgreSQL server with pgvector on loopback, as pytest fixtures."""

import os
import pwd
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.servers import LOOPBACK, find_free_port

USER = "postgres"
PASSWORD = "dummy-database-password"


def find_postgres_directory():
    """Return the first directory on PATH with a PostgreSQL server that has pgvector, or None."""
    for entry in os.get_exec_path():
        directory = Path(entry, "initdb").resolve().parent
        if (directory / "initdb").exists() and (directory / "pg_config").exists():
            share = subprocess.check_output([directory / "pg_config", "--sharedir"], text=True).strip()
            if Path(share, "extension", "vector.control").exists():
                return directory
    return None


def run_command(command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if result.returncode:
        raise RuntimeError(f"{command[0]} exited with {result.returncode}: {result.stdout}{result.stderr}")
    return result.stdout


@dataclass(frozen=True)
class PostgresServer:
    program_directory: Path
    port: int
    log_path: Path

    def get_url(self, database):
        return f"postgresql://{USER}:{PASSWORD}@{LOOPBACK}:{self.port}/{database}"

    def run_sql(self, url, statements):
        """Run `statements` with psql, and return the rows as lines of `|`-separated values."""
        options = ["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"]
        return run_command([self.program_directory / "psql", *options, url], input=statements)

    def create_database(self):
        """Return the URL of a new, empty database."""
        database = f"test_{uuid.uuid4().hex[:12]}"
        self.run_sql(self.get_url("postgres"), f"CREATE DATABASE {database}")
        return self.get_url(database)


@contextmanager
def start_postgres(program_directory, settings=()):
    """Run a temporary server that requires PASSWORD. `settings` are strings such as "fsync=off".

    PostgreSQL does not run as root, so root starts it as `nobody`, who must be able to read
    `program_directory`. That user cannot enter pytest's temporary directories.
    """
    with tempfile.TemporaryDirectory(prefix="lsa-postgres-") as name:
        directory = Path(name)
        options = {"cwd": directory}
        if os.geteuid() == 0:
            account = pwd.getpwnam("nobody")
            os.chown(directory, account.pw_uid, account.pw_gid)
            options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        password_path, data_directory = directory / "password", directory / "data"
        password_path.write_text(PASSWORD)
        password_path.chmod(0o644)
        initdb = [program_directory / "initdb", "--pgdata", data_directory, "--no-sync", "--username", USER]
        initdb += ["--auth=scram-sha-256", "--pwfile", password_path, "--encoding=UTF8", "--locale=C"]
        run_command(initdb, **options)

        server = PostgresServer(program_directory, find_free_port(), directory / "server.log")
        settings = [
            f"listen_addresses={LOOPBACK}",
            f"port={server.port}",
            "unix_socket_directories=",
            *settings,
        ]
        pg_ctl = [program_directory / "pg_ctl", "--pgdata", data_directory, "--wait"]
        server_options = " ".join(f"-c {setting}" for setting in settings)
        run_command([*pg_ctl, "--log", server.log_path, "--options", server_options, "start"], **options)
        try:
            yield server
        finally:
            run_command([*pg_ctl, "--mode=immediate", "stop"], **options)


@pytest.fixture(scope="session")
def postgres_server():
    program_directory = find_postgres_directory()
    if program_directory is None:
        pytest.skip("no PostgreSQL with pgvector is on PATH")
    with start_postgres(program_directory, ["fsync=off"]) as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    """The postgresql:// URL, with PASSWORD, of an empty database."""
    return postgres_server.create_database()
