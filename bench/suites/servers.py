"""MySQL and MariaDB under sysbench on every arm, by the paired method of driver/turns.py."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from statistics import geometric_mean

from bench.driver.arms import STANDARD, Arm
from bench.driver.comparison import MIB, medians
from bench.driver.database import database, server_kinds
from bench.driver.errors import BenchError
from bench.driver.estimates import estimate_grouped
from bench.driver.load import CASES, percentile_ms
from bench.driver.machine import status_bytes
from bench.driver.results import Figure, Table
from bench.driver.suite import Run, Suite
from bench.driver.turns import Turn, take_turns

_USUAL_CASES = ("point-select-8", "churn-8", "read-write-8", "read-write-256")
_IDLE_SECONDS = 10


def _round(run: Run, kind: str, cases: Sequence[str]) -> None:
    """Starts a fresh server for each arm, and runs every case on them."""
    # The arms share a fixed number of turns, so fewer arms give narrower intervals.
    cycles = max(run.pick(smoke=0, quick=320, full=960) // len(run.arms), 5)
    with contextlib.ExitStack() as stack:
        run.progress.step(f"starting {kind}")
        servers = {arm.name: stack.enter_context(database(run, kind, arm))
                   for arm in run.shuffled(run.arms)}
        for case in cases:
            run.progress.step(f"{kind} {case}")
            contenders = take_turns(run, servers, case, cycles)
            for arm in run.arms:
                contender = contenders[arm.name]
                seconds, cpu, transactions = map(sum, zip(*contender.turns))
                if transactions <= 0:
                    raise BenchError(f"{kind} did no work in {case} on {arm.name}")
                run.record(f"{kind} {case}", arm, {
                    "cpu_us": cpu / transactions * 1e6, "throughput": transactions / seconds,
                    "p99_ms": percentile_ms(contender.histogram, 0.99), "turns": contender.turns,
                    "stalls": contender.stalls})
        run.progress.step(f"{kind} idle")
        time.sleep(run.pick(smoke=0, quick=_IDLE_SECONDS, full=_IDLE_SECONDS))
        for arm in run.arms:
            for moment, field in (("peak", "VmHWM"), ("idle", "VmRSS")):
                run.record(f"{kind} {moment}", arm,
                           {"rss": status_bytes(servers[arm.name].pid, field)})


def _cycles(run: Run, rows: Sequence[str], arm: Arm) -> list[list[tuple[Turn, ...]]]:
    """By round, then by cycle: the arm's turn in each of the cases."""
    by_case = [run.readings(row, arm, "turns") for row in rows]
    return [list(zip(*turns)) for turns in zip(*by_case)]


def _cost_ratio(run: Run, rows: Sequence[str], arms: tuple[Arm, Arm], cost: str) -> Figure:
    """The first arm's `cost` per transaction over the second's: the geometric mean over cases."""
    def per_transaction(cycles: Sequence[tuple[Turn, ...]]) -> float:
        # A resample of a very short run may hold no transaction at all.
        return geometric_mean(sum(float(getattr(turn, cost)) for turn in turns)
                              / max(sum(turn.transactions for turn in turns), 1)
                              for turns in zip(*cycles))

    def ratio(pairs: Sequence[tuple[tuple[Turn, ...], tuple[Turn, ...]]]) -> float:
        first, second = zip(*pairs)
        return per_transaction(first) / per_transaction(second)

    rounds = zip(*(_cycles(run, rows, arm) for arm in arms))
    return estimate_grouped(ratio, [list(zip(first, second)) for first, second in rounds])


def _ratio_tables(run: Run, kinds: Sequence[str], cases: Sequence[str]) -> list[Table]:
    subject, *others = run.arms
    over = f"of {subject.name} over each other arm's"
    cpu = Table("servers-cpu", f"Server CPU per transaction {over}", digits=3, chart=True)
    speed = Table("servers-speed", f"Throughput {over}", digits=3)
    by_case = Table("servers-cases", f"Server CPU per transaction {over}, by case", digits=3)
    for kind in kinds:
        rows = [f"{kind} {case}" for case in cases]
        for other in others:
            cpu.put(kind, other.name, _cost_ratio(run, rows, (subject, other), "cpu_seconds"))
            speed.put(kind, other.name, _cost_ratio(run, rows, (other, subject), "seconds"))
            for row in rows:
                by_case.put(row, other.name,
                            _cost_ratio(run, [row], (subject, other), "cpu_seconds"))
    return [cpu, speed, by_case]


def _stalls(run: Run, kinds: Sequence[str], cases: Sequence[str]) -> Table:
    table = Table("servers-stalls", "Turns that stalled and were played again", digits=0)
    for kind in kinds:
        for arm in run.arms:
            table.put(kind, arm.name,
                      sum(sum(run.readings(f"{kind} {case}", arm, "stalls")) for case in cases))
    return table


def measure(run: Run) -> list[Table]:
    kinds = server_kinds(run)
    cases = sorted(run.cases(_USUAL_CASES, CASES), key=CASES.index)
    run.arms.insert(1, run.arms[0].variant("A/A"))
    rounds = run.rounds(quick=1, full=5)
    run.progress.plan(rounds * len(kinds) * (len(cases) + 2))
    for _ in range(rounds):
        for kind in kinds:
            _round(run, kind, cases)
    rows = [f"{kind} {case}" for kind in kinds for case in cases]
    moments = [f"{kind} {moment}" for kind in kinds for moment in ("peak", "idle")]
    return [
        *_ratio_tables(run, kinds, cases),
        medians(run, rows, "cpu_us", Table("servers-cost", "Server CPU per transaction in µs")),
        medians(run, rows, "throughput", Table("servers-rate", "Transactions a second", digits=0)),
        medians(run, rows, "p99_ms", Table("servers-p99", "p99 latency in ms", digits=2)),
        medians(run, moments, "rss", Table("servers-rss", "RSS in MiB", 0, chart=True), MIB),
        _stalls(run, kinds, cases),
    ]


SUITE = Suite("servers", "CPU, throughput, latency and RSS under sysbench", measure,
              [arm for arm in STANDARD if arm != "mimalloc2"], 300, 3300)
