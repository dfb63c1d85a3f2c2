"""What `tally leaks` finds, and what it accuses falsely.

Nothing here is timed, so the servers under steady load run at the same time.
"""

from __future__ import annotations

import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import Any

from bench.driver.arms import OURS, Arm
from bench.driver.database import database, server_kinds
from bench.driver.errors import BenchError
from bench.driver.results import Table
from bench.driver.suite import Run, Suite
from support import Server
from support.leak import OWNER, leak

_CLIENTS = 8
_RATE = 50  # transactions a second
_LOOKS = 60
_LEAK_INTERVAL_MS = 100
_GOAL_SHARE = 0.02
_GIVE_UP_SHARE = 0.1


def _ask(run: Run, server: Server) -> Any:
    return json.loads(run.tally("leaks", server.pid, "--json"))


def _steady(run: Run, kind: str, arm: Arm) -> None:
    # Each effort has the 120 intervals that ten minutes have by default.
    seconds = run.pick(smoke=1.2, quick=120, full=600)
    options = {"TALLY_CONF": f"history_interval_ms:{round(seconds * 1000 / 120)}"}
    with database(run, kind, arm, variables=options) as server:
        with server.under_load(_CLIENTS, int(2 * seconds) + 60, _RATE):
            for _ in range(_LOOKS):
                time.sleep(seconds / _LOOKS)
                answer = _ask(run, server)
                if answer["verdict"] in ("none", "suspects"):
                    run.record(f"steady-{kind}", arm, {"suspects": answer["suspects"]})


def _leak(run: Run, arm: Arm) -> None:
    interval_ms = run.pick(smoke=10, quick=_LEAK_INTERVAL_MS, full=_LEAK_INTERVAL_MS)
    plugins = run.built("history_leaky.so", "tests/history").parent
    with database(run, "mysql", arm, flags=[f"--plugin-dir={plugins}"],
                  variables={"TALLY_CONF": f"history_interval_ms:{interval_ms}"}) as server:
        with server.under_load(_CLIENTS, rate=_RATE):
            for share in leak(server, interval_ms / 1000, _GIVE_UP_SHARE):
                if [suspect["function"] for suspect in _ask(run, server)["suspects"][:1]] == [OWNER]:
                    run.record("leak", arm, {"share": share})
                    return
    raise BenchError(f"tally leaks missed a leak of {_GIVE_UP_SHARE:.0%} of RSS")


def _simulated(run: Run) -> Table:
    table = Table("leaks-simulated", "Sites in 100 simulated histories", digits=0)
    output = subprocess.run([run.built("history_growth", "tests/history")], capture_output=True,
                            text=True, check=False).stdout
    for kind, suspects, sites in re.findall(r"^(.*?) +(\d+) suspects of (\d+)$", output, re.M):
        table.put(kind, "sites", int(sites))
        table.put(kind, "suspects", int(suspects))
    return table


def measure(run: Run) -> list[Table]:
    arm = run.arms[0]
    if not arm.is_ours:
        raise BenchError(f"tally leaks cannot ask a process on {arm.name}")
    cases = run.cases(["simulated", "leak", *(f"steady-{kind}" for kind in server_kinds(run))])
    kinds = [case.partition("-")[2] for case in cases if case.startswith("steady-")]
    rounds = run.rounds(quick=3, full=10) if "leak" in cases else 0
    run.progress.plan(rounds + bool(kinds))

    found = Table("leaks-found", "A leak in MySQL: its share of RSS when it is first on the list, "
                  "in percent", digits=2)
    for _ in range(rounds):
        run.progress.step("leak")
        _leak(run, arm)
    if shares := run.readings("leak", arm, "share"):
        for column, summary in (("least", min(shares)), ("median", median(shares)),
                                ("most", max(shares)), ("goal", _GOAL_SHARE)):
            found.put(f"{rounds} starts", column, 100 * summary)

    steady = Table("leaks-steady", "Steady load with no leak", digits=0)
    if kinds:
        run.progress.step("steady load")
        with ThreadPoolExecutor(len(kinds)) as pool:
            list(pool.map(lambda kind: _steady(run, kind, arm), kinds))
    for kind in kinds:
        verdicts = run.readings(f"steady-{kind}", arm, "suspects")
        if not verdicts:
            raise BenchError(f"tally leaks gave no verdict on {kind}")
        steady.put(kind, "verdicts", len(verdicts))
        steady.put(kind, "verdicts with a suspect", sum(map(bool, verdicts)))
        steady.put(kind, "suspects at the end", len(verdicts[-1]))
    return [*([_simulated(run)] if "simulated" in cases else []), found, steady]


SUITE = Suite("leaks", "hits and false alarms of tally leaks", measure, (OURS,), 190, 800)
