"""How long `tally top` takes, and the longest pause that it causes in malloc."""

from __future__ import annotations

import time
from pathlib import Path
from statistics import median

from bench.driver.arms import OURS, Arm
from bench.driver.database import database, server_kinds
from bench.driver.errors import BenchError
from bench.driver.results import Table
from bench.driver.suite import Run, Suite

_VIEWS = ("owner", "thread")  # by thread, every sample crosses the socket
_CONTROL = "million, not asked"
_CLIENTS = 8
_NS_PER_MS = 1e6


def _top(run: Run, target: object, view: str) -> list[str | Path]:
    return [run.build / "tally", "top", str(target), "--by", view]


def _ask_server(run: Run, kind: str, arm: Arm, rounds: int) -> None:
    with database(run, kind, arm) as server, server.under_load(_CLIENTS):
        for view in _VIEWS * rounds:
            started = time.monotonic_ns()
            run.tally("top", server.pid, "--by", view)
            run.record(f"{kind}, by {view}", arm, {"answer": time.monotonic_ns() - started})


def _ask_million(run: Run, arm: Arm, rounds: int) -> None:
    dense = arm.variant(arm.name, TALLY_CONF="lg_prof_sample:0")
    blocks = run.pick(smoke=10000, quick=1000000, full=1000000)
    commands = {f"million, by {view}": _top(run, "PID", view) for view in _VIEWS}
    commands[_CONTROL] = ["sleep", str(run.pick(smoke=0.01, quick=0.3, full=0.3))]
    for _ in range(rounds):
        for case in run.shuffled(list(commands)):
            run.measure(case, dense, [run.built("bench_asked"), str(blocks), "1", *commands[case]])


def measure(run: Run) -> list[Table]:
    arm = run.arms[0]
    if not arm.is_ours:
        raise BenchError(f"tally top cannot ask a process on {arm.name}")
    rounds = run.rounds(quick=5, full=15)
    cases = run.cases([*server_kinds(run), "million"])
    run.progress.plan(len(cases))
    for case in cases:
        run.progress.step(case)
        if case == "million":
            _ask_million(run, arm, rounds)
        else:
            _ask_server(run, case, arm, rounds)

    answers = Table("top-time", "Time of `tally top` in ms", digits=0)
    pauses = Table("top-pause", "The longest malloc of a run in ms", digits=2)
    for row in sorted({sample["case"] for sample in run.samples}):
        if row != _CONTROL:
            answers.put(row, "median", median(run.readings(row, arm, "answer")) / _NS_PER_MS)
            answers.put(row, "slowest", max(run.readings(row, arm, "answer")) / _NS_PER_MS)
        if readings := run.readings(row, arm, "pause"):
            pauses.put(row, "median pause", median(readings) / _NS_PER_MS)
            pauses.put(row, "worst pause", max(readings) / _NS_PER_MS)
            pauses.put(row, "worst on the clock",
                       max(run.readings(row, arm, "longest")) / _NS_PER_MS)
    return [answers, pauses]


SUITE = Suite("top", "the time of tally top, and its pause in malloc", measure, (OURS,), 40, 100)
