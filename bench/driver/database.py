"""A scratch database server on an arm, with sysbench's tables in it."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from bench.driver.arms import Arm
from bench.driver.errors import BenchError
from bench.driver.suite import Run
from support import Server, SqlError

_USUAL_KINDS = ("mysql", "mariadb")
_KINDS = (*_USUAL_KINDS, "mysql84")

# Small enough to stay in the default buffer pool, so that the disk plays no part.
_TABLES = 2
_ROWS = 20000


def server_kinds(run: Run) -> list[str]:
    """The servers that --server chose, or both."""
    for kind in run.servers:
        if kind not in _KINDS:
            raise BenchError(f"--server takes one of {', '.join(_KINDS)}, not '{kind}'")
    return list(run.servers or _USUAL_KINDS)


def _point_harness_at(kind: str, binary: Path) -> None:
    """Makes the harness take the server's other programs from the same installation."""
    home = binary.parents[1]
    os.environ[f"TALLY_{kind.upper()}"] = str(home)
    folders = f"{binary.parent}:{home}/bin:{home}/scripts:"
    if kind == "mariadb" and not os.environ["PATH"].startswith(folders):
        os.environ["PATH"] = folders + os.environ["PATH"]


@contextlib.contextmanager
def database(run: Run, kind: str, arm: Arm, *, flags: Sequence[str] = (),
             preloads: Sequence[Path] = (), shut_down: bool = False,
             variables: Mapping[str, str] | None = None) -> Iterator[Server]:
    """A server that is proven to run on `arm`. It is killed and removed after the block, or with
    `shut_down` must first end cleanly."""
    witness = run.witness(arm, preloads)
    binary = run.servers.get(kind)
    if binary:
        _point_harness_at(kind, binary)
    server = Server(kind, preload=None, env={**witness.variables, **(variables or {})}, flags=flags)
    if binary:
        server.binary = binary
        server.installation = dataclasses.replace(server.installation, binary=binary,
                                                  home=binary.parents[1])
    try:
        server.start()
        witness.verify()
        server.sysbench_prepare(_TABLES, _ROWS)
        yield server
        if not server.alive():
            raise BenchError(f"{kind} died on {arm.name}. Its log ends:\n{server.log()[-2000:]}")
        if shut_down:
            server.stop()
    except (AssertionError, SqlError) as error:  # how the harness reports a failure
        raise BenchError(f"{kind} failed on {arm.name}: {error}") from error
    finally:
        server.kill()
        server.close()
