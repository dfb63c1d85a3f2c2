"""Statistics that bear a noisy machine: medians of paired ratios, and bootstrap intervals."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from statistics import median
from typing import TypeVar

from bench.driver.results import Figure

Sample = TypeVar("Sample")

_RESAMPLES = 1000
_TAIL = _RESAMPLES * 25 // 1000  # 2.5% on each side
_FEWEST_FOR_INTERVAL = 5


def paired_ratio(pairs: Sequence[tuple[float, float]]) -> float:
    """The median of first over second. A pair is taken close in time, so drift cancels."""
    return median(first / second for first, second in pairs)


def _interval(value: float, redraw: Callable[[random.Random], float], samples: int) -> Figure:
    if samples < _FEWEST_FOR_INTERVAL:
        return Figure(value)
    generator = random.Random(0)
    values = sorted(redraw(generator) for _ in range(_RESAMPLES))
    return Figure(value, values[_TAIL], values[-1 - _TAIL])


def estimate(statistic: Callable[[Sequence[Sample]], float], samples: Sequence[Sample]) -> Figure:
    """The statistic of independent samples, with a 95% interval if there are enough of them."""
    def redraw(generator: random.Random) -> float:
        return statistic(generator.choices(samples, k=len(samples)))

    return _interval(statistic(samples), redraw, len(samples))


def estimate_grouped(statistic: Callable[[Sequence[Sample]], float],
                     groups: Sequence[Sequence[Sample]]) -> Figure:
    """The same where samples come in groups that share a bias, such as one start of a server."""
    def redraw(generator: random.Random) -> float:
        return statistic([sample for group in generator.choices(groups, k=len(groups))
                          for sample in generator.choices(group, k=len(group))])

    samples = [sample for group in groups for sample in group]
    return _interval(statistic(samples), redraw, len(samples))
