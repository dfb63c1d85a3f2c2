"""The tail latency of malloc while another thread purges or dumps a profile."""

from __future__ import annotations

from statistics import median

from bench.driver.arms import STANDARD
from bench.driver.results import Table
from bench.driver.suite import Run, Suite

_CASES = ("quiet", "purge", "dump")
_POINTS = ("p50", "p99", "p99.9", "p99.99", "longest")


def measure(run: Run) -> list[Table]:
    cases = run.cases(_CASES)
    seconds = run.pick(smoke=0.2, quick=1, full=3)
    for case, arm in run.interleave(cases, run.rounds(quick=5, full=7)):
        if case != "dump" or arm.profiling:
            run.measure(case, arm, [run.built("bench_latency"), case, str(seconds)])
    table = Table("latency", "Time of one malloc in µs", digits=2)
    for case in cases:
        for arm in run.arms:
            if any(run.readings(case, arm, "calls")):
                for point in _POINTS:
                    table.put(f"{case}, {arm.name}", point,
                              median(run.readings(case, arm, point)) / 1000)
    return [table]


SUITE = Suite("latency", "malloc's tail during purges and dumps", measure, STANDARD, 100, 400)
