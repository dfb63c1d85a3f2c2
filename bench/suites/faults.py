"""Page faults per transaction under steady sysbench: the price of giving memory back too soon.

The arms run side by side and are never stopped, since decay goes by the clock.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence

from bench.driver.arms import OURS
from bench.driver.database import database, server_kinds
from bench.driver.estimates import estimate_grouped
from bench.driver.load import CASES, Load
from bench.driver.machine import page_faults
from bench.driver.results import Table
from bench.driver.suite import Run, Suite

_WARM_UP_SECONDS = 15  # longer than any arm's decay time


def _count(run: Run, kind: str, case: str) -> None:
    """Records each arm's faults and transactions, second by second."""
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(database(run, kind, arm)) for arm in run.arms]
        loads = [stack.enter_context(Load(run, case).running(server)) for server in servers]
        time.sleep(run.pick(smoke=0, quick=_WARM_UP_SECONDS, full=2 * _WARM_UP_SECONDS))
        totals = []
        for _ in range(1 + run.pick(smoke=1, quick=30, full=60)):
            time.sleep(1)
            totals.append([(page_faults(server.pid), load.transactions())
                           for server, load in zip(servers, loads)])
    for arm, series in zip(run.arms, zip(*totals)):
        run.record(f"{kind} {case}", arm, {"seconds": [
            (after[0] - before[0], after[1] - before[1])
            for before, after in zip(series, series[1:])]})


def _per_transaction(seconds: Sequence[tuple[int, float]]) -> float:
    return sum(faults for faults, _ in seconds) / max(sum(done for _, done in seconds), 1)


def measure(run: Run) -> list[Table]:
    rows = [f"{kind} {case}" for kind in server_kinds(run)
            for case in run.cases(["read-write-8"], CASES)]
    rounds = run.rounds(quick=1, full=3)
    run.progress.plan(rounds * len(rows))
    for row in rows * rounds:
        run.progress.step(row)
        _count(run, *row.split())
    table = Table("faults", "Page faults per transaction", digits=3)
    for row in rows:
        for arm in run.arms:
            table.put(row, arm.name,
                      estimate_grouped(_per_transaction, run.readings(row, arm, "seconds")))
    return [table]


SUITE = Suite("faults", "page faults under steady sysbench", measure, (OURS, "jemalloc"), 110, 600)
