"""Locks and cache lines that threads share, which two cores cannot show as time.

A case runs at two scales and the counts are subtracted, which leaves out start-up and first use.
"""

from __future__ import annotations

import json
import subprocess
from collections import Counter

from bench.driver.arms import OURS, Arm
from bench.driver.errors import BenchError
from bench.driver.results import Table
from bench.driver.suite import Run, Suite
from bench.suites import micro

_USUAL_CASES = ("mysql-256", "mariadb-256")
_COLUMNS = {"locks": "locks taken", "moved_locks": "locks last used by another thread",
            "moves": "stores that move a line", "busiest": "moves of the busiest line"}


def _build(run: Run) -> Arm:
    done = subprocess.run(["cmake", "--build", run.build, "--parallel", "2", "--target",
                           "bench_sharing"], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise BenchError(f"cannot build bench_sharing:\n{done.stdout}{done.stderr}")
    # As many arenas as a machine with 64 cores would have.
    return Arm(OURS, (run.built("bench_sharing.so"),), {"TALLY_CONF": "narenas:64"}, profiling=True)


def _count(run: Run, case: str, arm: Arm, scale: float) -> Counter[str]:
    counts: Counter[str] = Counter()
    for line in run.witness(arm).output([run.built("bench_micro"), case, str(scale)]).splitlines():
        counts.update(json.loads(line))
    return counts


def measure(run: Run) -> list[Table]:
    cases = run.cases(_USUAL_CASES, micro.case_names(run))
    scales = run.pick(smoke=(0.1, 0.5), quick=(1, 5), full=(2, 20))
    table = Table("sharing", "Per thousand blocks allocated and freed", digits=3)
    run.progress.plan(1 + len(cases))
    run.progress.step("building the counting library")
    arm = _build(run)
    for case in cases:
        run.progress.step(case)
        short, long = (_count(run, case, arm, scale) for scale in scales)
        added = long - short
        readings = {key: added[key] * 1000 / added["operations"] for key in _COLUMNS}
        run.record(case, arm, readings)
        for key, column in _COLUMNS.items():
            table.put(case, column, readings[key])
    return [table]


SUITE = Suite("sharing", "locks and shared cache lines, counted", measure, (OURS,), 30, 60)
