"""The memory that stays resident ten seconds after the work stops.

Nothing here is timed, so as many arms run at once as there is memory for.
"""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor

from bench.driver.arms import OURS, Arm
from bench.driver.comparison import MIB, medians
from bench.driver.database import database, server_kinds
from bench.driver.machine import available_bytes, status_bytes
from bench.driver.results import Table
from bench.driver.suite import Run, Suite

_PROGRAM_CASES = ("sleepers", "all-freed", "sparse")
_FLOOR = "floor"
_PEERS = ("glibc", "jemalloc", "gperftools", "mimalloc2", "mimalloc3")
_ARMS = (OURS, *(name for peer in _PEERS for name in (peer, f"{peer}-tuned")), _FLOOR)

_WAIT_SECONDS = 10
_BYTES_PER_ARM = 2500 * MIB  # most need under half of this, and mimalloc 3 more
_CONNECTIONS = 200
# A sort that overflows the sort buffer, and one through a temporary table.
_SORTS = ("SELECT c, pad FROM sbtest1 WHERE id <= 2000 ORDER BY c LIMIT 1990, 10;"
          "SELECT DISTINCT c FROM sbtest2 WHERE id <= 500 ORDER BY c LIMIT 490, 10")


def _sort_and_idle(run: Run, kind: str, arm: Arm, wait_seconds: int) -> None:
    with database(run, kind, arm) as server:
        sessions = [server.session() for _ in range(_CONNECTIONS)]
        for session in sessions:
            session.send(_SORTS)
        for session in sessions:
            session.receive()
        time.sleep(wait_seconds)
        run.record(kind, arm, {"anonymous": status_bytes(server.pid, "RssAnon")})


def _measure_one(run: Run, case: str, arm: Arm) -> None:
    wait_seconds = run.pick(smoke=0, quick=_WAIT_SECONDS, full=_WAIT_SECONDS)
    if case in _PROGRAM_CASES:
        run.measure(case, arm, [run.built("bench_idle"), case, str(wait_seconds)])
    else:
        _sort_and_idle(run, case, arm, wait_seconds)


def _tables(run: Run, cases: list[str]) -> list[Table]:
    kept = medians(run, cases, "kept",
                   Table("idle", "RSS above the start, in MiB", chart=True), MIB)
    anonymous = medians(run, cases, "anonymous", Table(
        "idle-server", f"Anonymous RSS with {_CONNECTIONS} idle connections, in MiB", 0), MIB)
    over_floor = Table("idle-floor", "The same over the floor's", digits=3, chart=True)
    for kind, cells in anonymous.rows.items():
        for name in cells if _FLOOR in cells else ():
            over_floor.put(kind, name, cells[name].value / cells[_FLOOR].value)
    return [kept, anonymous, over_floor]


def measure(run: Run) -> list[Table]:
    kinds = server_kinds(run)
    cases = run.cases([*_PROGRAM_CASES, *(kinds if run.servers else ["mysql"])], kinds)
    jobs = [(case, arm) for case in cases for arm in run.arms] * run.rounds(quick=1, full=3)
    run.progress.plan(len(jobs))
    with ThreadPoolExecutor(max(available_bytes() // _BYTES_PER_ARM, 1)) as pool:
        outcomes = pool.map(lambda job: _measure_one(run, *job), jobs)
        for case, arm in jobs:
            run.progress.step(f"{case} on {arm.name}")
            next(outcomes)
    return _tables(run, cases)


SUITE = Suite("idle", "memory kept after the work stops", measure, _ARMS, 120, 330)
