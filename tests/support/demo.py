"""What tests/demo does once it has built: a scratch server, a load, and a look at its memory."""

from __future__ import annotations

import shlex
import subprocess
import sys

from . import paths
from .programs import Word
from .server import Server

THREADS, SECONDS, TABLES, ROWS = 16, 10, 4, 20000
REPORT = paths.BUILD / "demo.html"


def default_kind() -> str:
    try:
        paths.mysql_home("mysql")
    except FileNotFoundError:
        return "mariadb"
    return "mysql"


def say(text: str) -> None:
    print(f"== {text}", flush=True)


def show(*arguments: Word) -> None:
    words = [str(word) for word in arguments]
    print(f"\n$ tally {shlex.join(words)}", flush=True)
    subprocess.run([paths.TALLY, *words], check=True)


def demonstrate(kind: str) -> None:
    say(f"Starting a scratch {kind} server on {paths.LIBRARY}")
    with Server(kind) as server:
        say(f"Loading {server.value('SELECT VERSION()')} with sysbench for {SECONDS} s")
        server.sysbench_prepare(TABLES, ROWS)
        load = server.sysbench_run(THREADS, SECONDS)
        say(f"{load.transactions} transactions on {THREADS} threads; the load goes on as we look")
        with server.under_load(THREADS):
            show("explain", server.pid)
            show("report", server.pid, "-o", REPORT)
            show("top", server.pid)
    print()
    say(f"The server and its data are gone. The report stays: {REPORT}")


if __name__ == "__main__":
    try:
        demonstrate(sys.argv[1] if len(sys.argv) > 1 else default_kind())
    except KeyboardInterrupt:
        sys.exit(130)
    except (AssertionError, OSError, subprocess.SubprocessError) as failure:
        sys.exit(f"demo: {failure}")
