"""Real programs on every arm: a C++ compile, Python and Redis. CPU time and peak RSS."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from bench.driver.arms import STANDARD, Arm
from bench.driver.comparison import MIB, medians, time_ratios
from bench.driver.errors import BenchError
from bench.driver.machine import cpu_seconds, status_bytes
from bench.driver.results import Table
from bench.driver.suite import BENCH, Run, Suite
from support import paths, running, wait_until

_REDIS_REQUESTS = 60000  # of each command


def _to_its_end(run: Run, arm: Arm, command: Sequence[str | Path],
                **variables: str) -> dict[str, float]:
    """Measures a command together with the processes that it starts."""
    witness = run.witness(arm)
    with subprocess.Popen(command, env={**os.environ, **witness.variables, **variables},
                          stdout=subprocess.DEVNULL, cwd=run.scratch) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise BenchError(f"{command[0]} failed on {arm.name}, with wait status {status}")
    witness.verify()
    return {"cpu_seconds": usage.ru_utime + usage.ru_stime, "peak_rss": usage.ru_maxrss * 1024}


def _compile(run: Run, arm: Arm) -> dict[str, float]:
    return _to_its_end(run, arm, ["g++", "-O1", "-c", BENCH / "programs/compile.cc"])


def _python(run: Run, arm: Arm) -> dict[str, float]:
    # Left alone, Python serves small objects from an allocator of its own.
    return _to_its_end(run, arm, [sys.executable, BENCH / "programs/objects.py"],
                       PYTHONMALLOC="malloc", PYTHONHASHSEED="0")


def _redis(run: Run, arm: Arm) -> dict[str, float]:
    witness = run.witness(arm)
    socket = run.scratch / "redis.socket"
    socket.unlink(missing_ok=True)
    with running([paths.tool("redis-server"), "--port", "0", "--unixsocket", socket, "--save", ""],
                 preload=None, env=witness.variables, cwd=run.scratch) as server:
        wait_until(socket.exists, f"Redis to start on {arm.name}", interval=0.01)
        witness.verify()
        client = subprocess.run(
            ["redis-benchmark", "-s", str(socket), "-t", "set,get,lpush,lpop,sadd,hset,zadd",
             "-n", str(_REDIS_REQUESTS), "-r", str(_REDIS_REQUESTS), "-d", "200", "-c", "8",
             "-P", "100"], capture_output=True, text=True, check=False)
        if client.returncode != 0:
            raise BenchError(f"redis-benchmark failed on {arm.name}: {client.stderr}")
        return {"cpu_seconds": cpu_seconds(server.pid),
                "peak_rss": status_bytes(server.pid, "VmHWM")}


_PROGRAMS = {"compile": _compile, "python": _python, "redis": _redis}


def measure(run: Run) -> list[Table]:
    cases = run.cases(list(_PROGRAMS))
    for case, arm in run.interleave(cases, run.rounds(quick=7, full=25)):
        run.record(case, arm, _PROGRAMS[case](run, arm))
    return [
        *time_ratios(run, cases, "cpu_seconds", "programs"),
        medians(run, cases, "cpu_seconds", Table("programs-time", "CPU seconds", digits=2)),
        medians(run, cases, "peak_rss", Table("programs-rss", "Peak RSS in MiB"), MIB),
    ]


SUITE = Suite("programs", "a C++ compile, Python and Redis", measure, STANDARD, 200, 700)
