"""A long, mixed load at a bounded rate, with a verdict. A round lasts a minute and holds every
chore, so rounds can be compared. Nothing is timed, so all the servers run at once."""

from __future__ import annotations

import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from statistics import median

from bench.driver.arms import OURS, Arm
from bench.driver.comparison import MIB
from bench.driver.database import database, server_kinds
from bench.driver.errors import BenchError
from bench.driver.machine import cpu_seconds, status_bytes
from bench.driver.markdown import table_text
from bench.driver.results import Table
from bench.driver.suite import Run, Suite
from bench.suites.soak_chores import CHORES, SERVER_FLAGS, Chore, Subject, check_data, prepare

_SAMPLE_SECONDS = 0.5
# Three times the default decay.
_REST_SECONDS = 15

_GROWTH, _OVER_FLOOR = "last third over middle third", "at rest over the floor"
_LIMITS = {_GROWTH: 1.03, _OVER_FLOOR: 1.10}


class _Cancelled(Exception):
    """Something else has failed, or the user has interrupted."""


class _Soak:
    """One server on one arm."""

    def __init__(self, run: Run, kind: str, arm: Arm, cancelled: threading.Event) -> None:
        self.run, self.kind, self.arm, self._cancelled = run, kind, arm, cancelled
        self.name = f"{kind} on {arm.name}"
        self._rounds_done = 0

    def _sleep(self, seconds: float) -> None:
        if self._cancelled.wait(max(seconds, 0)):
            raise _Cancelled

    def _repeat(self, subject: Subject, chore: Chore) -> None:
        started = time.monotonic()
        for turn in range(chore.times):
            try:
                chore.do(subject, self._rounds_done * chore.times + turn)
            except Exception as error:
                raise BenchError(f"{self.name}, round {self._rounds_done}, {chore.name}: {error}\n"
                                 f"Its log ends:\n{subject.server.log()[-2000:]}") from error
            self._sleep(started + subject.round_seconds * (turn + 1) / chore.times
                        - time.monotonic())

    def _round(self, subject: Subject, seconds: int) -> dict[str, float]:
        subject.round_seconds = seconds
        pid = subject.server.pid
        started, cpu = time.monotonic(), cpu_seconds(pid)
        sizes = [status_bytes(pid, "RssAnon")]
        with ThreadPoolExecutor(len(CHORES)) as pool:
            chores = [pool.submit(self._repeat, subject, chore) for chore in CHORES]
            while wait(chores, _SAMPLE_SECONDS).not_done and subject.server.alive():
                sizes.append(status_bytes(pid, "RssAnon"))
        for chore in chores:
            chore.result()
        self._rounds_done += 1
        return {"typical": median(sizes), "highest": max(sizes),
                "cores": (cpu_seconds(pid) - cpu) / (time.monotonic() - started)}

    def _purged(self, subject: Subject) -> int:
        if subject.tally:
            subject.ask("purge")
        return status_bytes(subject.server.pid, "RssAnon")

    def live_through(self, rounds: int) -> None:
        run = self.run
        with database(run, self.kind, self.arm, flags=SERVER_FLAGS, shut_down=True) as server:
            subject = Subject(server, run.build / "tally" if self.arm.is_ours else None,
                              run.pick(smoke=10, quick=2000, full=2000))
            prepare(subject)
            if run.effort != "smoke":  # One short round fills the server's own caches.
                self._round(subject, 15)
            floor = self._purged(subject)
            for number in range(rounds):
                run.progress.step(f"round {number + 1} of {self.name}")
                run.record(self.kind, self.arm,
                           self._round(subject, run.pick(smoke=1, quick=60, full=60)))
            self._sleep(run.pick(smoke=0, quick=_REST_SECONDS, full=_REST_SECONDS))
            run.record(self.kind, self.arm, {
                "floor": floor, "rest": status_bytes(server.pid, "RssAnon"),
                "purged": self._purged(subject)})
            check_data(subject)
            if subject.tally and (warnings := subject.ask("get", "tally.warnings").strip()):
                raise BenchError(f"{self.name} has warnings:\n{warnings}")

    def readings(self, key: str) -> list[float]:
        return self.run.readings(self.kind, self.arm, key)


def ratios(typical: list[float], floor: float, rest: float) -> dict[str, float]:
    """The figures that have limits. Growth needs three rounds."""
    third = len(typical) // 3
    found = {_OVER_FLOOR: rest / floor}
    if third:
        found[_GROWTH] = median(typical[-third:]) / median(typical[-2 * third:-third])
    return found


def excesses(found: dict[str, float]) -> list[str]:
    return [f"{name} is {value:.3f}, above {_LIMITS[name]}" for name, value in found.items()
            if value > _LIMITS[name]]


def _judge(run: Run, soaks: list[_Soak]) -> list[Table]:
    sizes = Table("soak-rss", "Anonymous RSS in MiB", digits=0)
    load = Table("soak-load", "CPU of the server, in cores", digits=2)
    verdict = Table("soak-verdict", "", digits=3)
    judged = [soak for soak in soaks if soak.arm.is_ours and run.effort != "smoke"]
    faults = []
    for soak in soaks:
        typical = soak.readings("typical")
        floor, rest, purged = (soak.readings(key)[0] for key in ("floor", "rest", "purged"))
        for column, size in (("floor", floor), ("first round", typical[0]),
                             ("middle round", typical[len(typical) // 2]),
                             ("last round", typical[-1]), ("peak", max(soak.readings("highest"))),
                             ("at rest", rest), ("then purged", purged)):
            sizes.put(soak.name, column, size / MIB)
        load.put(soak.name, "median round", median(soak.readings("cores")))
        found = ratios(typical, floor, rest)
        for name, value in found.items():
            verdict.put(soak.name, name, value)
        if soak in judged:
            faults += [f"{soak.name}: {excess}" for excess in excesses(found)]
    outcome = "FAILED" if faults else "passed" if judged else "RSS is not judged"
    verdict.title = (f"Verdict: {outcome}, with no error in "
                     f"{len(typical)} round{'s' * (len(typical) > 1)}. Ratios of RSS")
    for name in verdict.columns:
        verdict.put("limit", name, _LIMITS[name])
    tables = [sizes, load, verdict]
    if faults:
        rounds = [f"{soak.name}, MiB in each round: "
                  + " ".join(f"{size / MIB:.0f}" for size in soak.readings("typical"))
                  for soak in soaks]
        raise BenchError("\n".join(["the soak failed.", *faults, "", *map(table_text, tables),
                                    *rounds]))
    return tables


def measure(run: Run) -> list[Table]:
    rounds = run.rounds(quick=3, full=20)
    cancelled = threading.Event()
    soaks = [_Soak(run, kind, arm, cancelled) for kind in server_kinds(run) for arm in run.arms]
    run.progress.plan(rounds * len(soaks))
    with ThreadPoolExecutor(len(soaks)) as pool:
        try:
            ended = wait([pool.submit(soak.live_through, rounds) for soak in soaks],
                         return_when=FIRST_EXCEPTION).done
        finally:
            cancelled.set()
    for future in ended:
        future.result()
    return _judge(run, soaks)


SUITE = Suite("soak", "a mixed load for --rounds minutes, with a verdict", measure, (OURS,), 270,
              1300)
