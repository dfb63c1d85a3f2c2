"""The paired method: loaded servers take short turns at the whole machine, in shuffled order.

A machine's speed drifts over seconds, so turns of a twentieth of one meet much the same machine.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from bench.driver.load import Load
from bench.driver.machine import cpu_seconds
from bench.driver.suite import Run
from support import Server, wait_until

_TURN_SECONDS = 0.05
# Stopping and waking hundreds of threads takes milliseconds, so their turns are longer.
_MANY_THREADS = 64
_LONG_TURN_SECONDS = 0.1
# Threads start in step and pay for their first use of everything. This many transactions each
# spreads them out.
_SETTLING = 3
# A turn of many threads that does fewer transactions than this has stalled.
_STALLED = 10
_WARM_UP_SHARE = 8  # one more cycle for every eight is run first and thrown away


class Turn(NamedTuple):
    seconds: float
    cpu_seconds: float
    transactions: float


@dataclass
class Contender:
    """A server under load, and what it did in each of its turns."""

    server: Server
    load: Load
    turns: list[Turn] = field(default_factory=list)
    histogram: list[float] = field(default_factory=list)
    stalls: int = 0
    _cpu_seconds: float = 0
    _transactions: float = 0

    def play(self) -> float:
        started = time.monotonic()
        self.load.resume()
        time.sleep(_LONG_TURN_SECONDS if self.load.threads >= _MANY_THREADS else _TURN_SECONDS)
        self.load.stop()
        return time.monotonic() - started

    def account(self, seconds: float) -> None:
        """Charges a turn with all that happened since the last, so that nothing falls between."""
        cpu, transactions = cpu_seconds(self.server.pid), self.load.transactions()
        self.turns.append(Turn(seconds, cpu - self._cpu_seconds, transactions - self._transactions))
        self._cpu_seconds, self._transactions = cpu, transactions

    def take_turn(self) -> None:
        """To take a read view, MariaDB spins until a committing thread has moved on. If that one
        was preempted, each SIGCONT can put it behind hundreds of spinners again, for ever."""
        self.account(self.play())
        if self.load.threads < _MANY_THREADS or self.turns[-1].transactions >= _STALLED:
            return
        self.stalls += 1
        self.load.resume()
        wait_until(lambda: self.load.transactions() > self._transactions + self.load.threads,
                   "the server to recover", interval=0.01)
        self.load.stop()
        self.account(0)
        del self.turns[-2:]
        self.account(self.play())


def _cycle(run: Run, contenders: Mapping[str, Contender]) -> None:
    for contender in run.shuffled(list(contenders.values())):
        contender.take_turn()


def take_turns(run: Run, servers: Mapping[str, Server], case: str,
               cycles: int) -> dict[str, Contender]:
    """Gives each server `cycles` measured turns under the load `case`."""
    with contextlib.ExitStack() as loads:
        contenders = {name: Contender(server, Load(run, case)) for name, server in servers.items()}
        for contender in run.shuffled(list(contenders.values())):
            load = loads.enter_context(contender.load.running(contender.server))
            settled = load.threads * run.pick(smoke=0, quick=_SETTLING, full=2 * _SETTLING)
            wait_until(lambda: load.transactions() > settled, "the load to settle", interval=0.01)
            load.stop()
        for _ in range(1 + cycles // _WARM_UP_SHARE):
            _cycle(run, contenders)
        for contender in contenders.values():
            contender.turns.clear()
            contender.stalls = 0
            contender.histogram = contender.load.histogram()
        for _ in range(cycles):
            _cycle(run, contenders)
        for contender in contenders.values():
            contender.histogram = [after - before for after, before
                                   in zip(contender.load.histogram(), contender.histogram)]
    return contenders
