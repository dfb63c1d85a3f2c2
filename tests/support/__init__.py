"""What tests and benchmarks share: paths, programs on the preload, and scratch servers."""

from . import paths
from .known_sql import KNOWN_SQL, KnownSql
from .programs import environment, memory_status, run, running, tally, thread_names, wait_until
from .server import Load, Server, ServerError
from .session import Session, SqlError

__all__ = [
    "KNOWN_SQL", "KnownSql", "Load", "Server", "ServerError", "Session", "SqlError", "environment",
    "memory_status", "paths", "run", "running", "tally", "thread_names", "wait_until",
]
