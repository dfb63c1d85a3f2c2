"""The profiler's share of a server's CPU, from switching it on and off in one loaded server.

preload/switcher.c runs sets of four windows. The cost compares the two with the profiler on against
the two with it off. The A/A figure splits the same windows the other way, one of each on either
side, so it has the same noise and a true value of zero.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Sequence
from pathlib import Path

from bench.driver.arms import OURS, Arm
from bench.driver.database import database, server_kinds
from bench.driver.errors import BenchError
from bench.driver.estimates import estimate
from bench.driver.load import CASES, Load
from bench.driver.results import Table
from bench.driver.suite import Run, Suite

# The windows above and below the line of each ratio.
_SPLITS = {"cost": ((1, 3), (0, 2)), "A/A": ((0, 1), (2, 3))}


def _window_sets(run: Run, kind: str, case: str, arm: Arm) -> list[list[float]]:
    """For each set under steady load, the CPU time and transactions of each of its windows."""
    load = Load(run, case)
    log = Path(f"{load.counters_path}.windows")
    log.touch()
    variables = {"BENCH_COUNTERS": load.counters_path, "BENCH_WINDOWS": str(log)}
    with database(run, kind, arm, preloads=[run.built("bench_switcher.so")],
                  variables=variables) as server, load.running(server):
        time.sleep(run.pick(smoke=0, quick=3, full=5))
        start = time.monotonic_ns()
        time.sleep(run.pick(smoke=2, quick=50, full=60))
        whole_lines = log.read_text().split("\n")[:-1]
    sets = [[float(word) for word in line.split()] for line in whole_lines]
    return [windows for started, *windows in sets if started >= start]


def _percent_more(split: tuple[Sequence[int], Sequence[int]],
                  sets: Sequence[Sequence[float]]) -> float:
    totals: list[float] = [sum(column) for column in zip(*sets)]
    cpu, transactions = totals[0::2], totals[1::2]
    above, below = (sum(cpu[window] for window in side)
                    / max(sum(transactions[window] for window in side), 1) for side in split)
    return (above / below - 1) * 100


def measure(run: Run) -> list[Table]:
    for arm in run.arms:
        if arm.profiling is False or not (arm.profiling or arm.is_ours):
            raise BenchError(f"arm {arm.name} has no profiler to switch")
    rows = [f"{kind} {case}" for kind in server_kinds(run)
            for case in run.cases(["read-write-8"], CASES)]
    sets: dict[tuple[str, str], list[list[float]]] = {}
    for row, arm in run.interleave(rows, run.rounds(quick=1, full=4)):
        kind, case = row.split()
        measured = _window_sets(run, kind, case, arm)
        if not measured:
            raise BenchError(f"the switcher logged nothing in {kind} on {arm.name}")
        run.record(row, arm, {"window_sets": measured})
        sets.setdefault((row, arm.name), []).extend(measured)
    table = Table("switching", "Server CPU per transaction that the profiler adds, in percent",
                  digits=2, chart=True)
    for row in rows:
        for arm in run.arms:
            for name, split in _SPLITS.items():
                table.put(row, f"{arm.name} {name}",
                          estimate(functools.partial(_percent_more, split), sets[row, arm.name]))
    return [table]


SUITE = Suite("switching", "the profiler's cost in server CPU", measure, (OURS, "jemalloc-prof"),
              240, 1150)
