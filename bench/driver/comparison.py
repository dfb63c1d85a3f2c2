"""Tables that compare the arms of a run, case by case and over all cases."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import geometric_mean, median

from bench.driver.arms import Arm
from bench.driver.estimates import estimate, paired_ratio
from bench.driver.results import Figure, Table
from bench.driver.suite import Run

MIB = 1 << 20


def medians(run: Run, cases: Sequence[str], key: str, table: Table, unit: float = 1) -> Table:
    """Fills `table` with the median of a reading, by case and arm."""
    for case in cases:
        for arm in run.arms:
            if readings := run.readings(case, arm, key):
                table.put(case, arm.name, median(readings) / unit)
    return table


def _pairs(run: Run, case: str, other: Arm, key: str) -> list[tuple[float, float]]:
    return list(zip(run.readings(case, run.arms[0], key), run.readings(case, other, key)))


def _mean_ratio(run: Run, cases: Sequence[str], other: Arm, key: str) -> Figure:
    rounds = list(zip(*(_pairs(run, case, other, key) for case in cases)))
    return estimate(lambda drawn: geometric_mean(map(paired_ratio, zip(*drawn))), rounds)


def time_ratios(run: Run, cases: Sequence[str], key: str, name: str) -> list[Table]:
    """The subject's time over each other arm's, and over the fastest peer's on each case."""
    subject, *others = run.arms
    peers = [arm for arm in others if not arm.is_ours]
    means = Table(f"{name}-mean", f"Time of {subject.name} over each other arm's",
                  digits=2, chart=True)
    for other in others:
        means.put(other.name, "geometric mean", _mean_ratio(run, cases, other, key))
    fastest = Table(f"{name}-fastest",
                    f"Time of {subject.name} over the fastest peer's, worst case first", digits=2)
    ratios = []
    for case in cases if peers else ():
        peer = min(peers, key=lambda arm: float(median(run.readings(case, arm, key))))
        ratios.append((f"{case} ({peer.name})",
                       estimate(paired_ratio, _pairs(run, case, peer, key))))
    for row, ratio in sorted(ratios, key=lambda entry: -entry[1].value):
        fastest.put(row, "ratio", ratio)
    return [means, fastest]
