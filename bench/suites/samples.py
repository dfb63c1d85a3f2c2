"""The cost of one sample's whole life: the draw, the unwind, the record and its retirement."""

from __future__ import annotations

from bench.driver.comparison import medians
from bench.driver.results import Table
from bench.driver.suite import Run, Suite

# A small block, and two that the servers take in every transaction.
_SIZES = ("64", "73760", "1048568")


def measure(run: Run) -> list[Table]:
    cases = run.cases(_SIZES)
    pairs = run.pick(smoke=1000, quick=50_000, full=200_000)
    for case, arm in run.interleave(cases, run.rounds(quick=5, full=15)):
        run.measure(case, arm, [run.built("bench_sample_cost"), case, str(pairs)])
    return [
        medians(run, cases, "sampled_ns",
                Table("samples-sampled", "A sampled malloc and free in ns, by size", digits=0)),
        medians(run, cases, "plain_ns", Table("samples-plain", "The same unsampled")),
        medians(run, cases, "reused",
                Table("samples-reused", "Samples that got the block just freed, in %", digits=0),
                0.01),
    ]


SUITE = Suite("samples", "the cost of one sample at 25 frames", measure,
              ("tallymalloc", "jemalloc-prof"), 15, 120)
