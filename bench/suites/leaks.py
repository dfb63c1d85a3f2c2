"""Whether `tally leaks` accuses anything in a server under steady load.

Nothing here is timed, so the servers run at the same time.
"""

from __future__ import annotations

import json
import time
from concurrent.futures import ThreadPoolExecutor

from bench.driver.arms import OURS, Arm
from bench.driver.database import database, server_kinds
from bench.driver.errors import BenchError
from bench.driver.results import Table
from bench.driver.suite import Run, Suite

_CLIENTS = 8
_RATE = 50  # transactions a second
_LOOKS = 60


def _steady(run: Run, kind: str, arm: Arm) -> None:
    # Each effort has the 120 intervals that ten minutes have by default.
    seconds = run.pick(smoke=1.2, quick=120, full=600)
    options = {"TALLY_CONF": f"history_interval_ms:{round(seconds * 1000 / 120)}"}
    with database(run, kind, arm, variables=options) as server:
        with server.under_load(_CLIENTS, int(2 * seconds) + 60, _RATE):
            for _ in range(_LOOKS):
                time.sleep(seconds / _LOOKS)
                answer = json.loads(run.tally("leaks", server.pid, "--json"))
                if answer["verdict"] in ("none", "suspects"):
                    run.record(f"steady-{kind}", arm, {"suspects": answer["suspects"]})


def measure(run: Run) -> list[Table]:
    arm = run.arms[0]
    if not arm.is_ours:
        raise BenchError(f"tally leaks cannot ask a process on {arm.name}")
    cases = run.cases([f"steady-{kind}" for kind in server_kinds(run)])
    kinds = [case.partition("-")[2] for case in cases]
    run.progress.plan(1)
    run.progress.step("steady load")
    with ThreadPoolExecutor(len(kinds)) as pool:
        list(pool.map(lambda kind: _steady(run, kind, arm), kinds))
    steady = Table("leaks-steady", "Steady load with no leak", digits=0)
    for kind in kinds:
        verdicts = run.readings(f"steady-{kind}", arm, "suspects")
        if not verdicts:
            raise BenchError(f"tally leaks gave no verdict on {kind}")
        steady.put(kind, "verdicts", len(verdicts))
        steady.put(kind, "verdicts with a suspect", sum(map(bool, verdicts)))
        steady.put(kind, "suspects at the end", len(verdicts[-1]))
    return [steady]


SUITE = Suite("leaks", "false alarms of tally leaks under steady load", measure, (OURS,), 135, 615)
