"""Time and peak RSS of the workloads in bench/programs/micro.c."""

from __future__ import annotations

import subprocess

from bench.driver.arms import STANDARD
from bench.driver.comparison import MIB, medians, time_ratios
from bench.driver.results import Table
from bench.driver.suite import Run, Suite


def case_names(run: Run) -> list[str]:
    return subprocess.check_output([run.built("bench_micro"), "--list"], text=True).split()


def measure(run: Run) -> list[Table]:
    cases = run.cases(case_names(run))
    scale = run.pick(smoke=0.01, quick=1, full=3)
    for case, arm in run.interleave(cases, run.rounds(quick=7, full=15)):
        run.measure(case, arm, [run.built("bench_micro"), case, str(scale)])
    return [
        *time_ratios(run, cases, "ns_per_operation", "micro"),
        medians(run, cases, "ns_per_operation", Table("micro-time", "Nanoseconds per operation")),
        medians(run, cases, "peak_rss", Table("micro-rss", "Peak RSS in MiB"), MIB),
    ]


SUITE = Suite("micro", "time and peak RSS of small workloads", measure, STANDARD, 240, 1200)
