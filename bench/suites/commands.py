"""The time of every command, live and on a recording, on a server and on one ten times its size."""

from __future__ import annotations

import json
import subprocess
import time
import urllib.request
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from bench.driver.arms import OURS
from bench.driver.database import database, server_kinds
from bench.driver.errors import BenchError
from bench.driver.results import Table
from bench.driver.suite import Run, Suite
from bench.suites.explain import FLAGS, check_memory, fill_pool
from support import Server, programs

_SCALES = {"small": 1, "large": 10}
# Denser samples find more of the server's stacks.
_LG_SAMPLE = {"small": 19, "large": 12}
_FORMATS = ("heap", "pprof", "massif", "collapsed", "flamegraph", "callgraph", "recording")
# SOURCE stands for the process or its recording.
_VIEWS = ("doctor SOURCE", "explain SOURCE", "top SOURCE", "top SOURCE --by stack",
          "sessions SOURCE", "statements SOURCE", "leaks SOURCE", "errors SOURCE",
          "fit SOURCE --limit 64G", "report SOURCE -o /dev/null",
          *(f"export SOURCE --format {name} -o /dev/null" for name in _FORMATS))
_CONTROLS = ("ps", "watch SOURCE --frames 1", "get SOURCE stats.allocated",
             "set SOURCE prof.active true", "purge SOURCE", "run -o /dev/null -- true")
# The statuses of an answer: doctor's is 3 if it has found a problem.
_ANSWERED = (0, 3)


def _ask(run: Run, command: str, source: int | Path) -> None:
    words = [str(source) if word == "SOURCE" else word for word in command.split()]
    done = subprocess.run([run.build / "tally", *words], stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE, text=True, check=False)
    if done.returncode not in _ANSWERED:
        raise BenchError(f"tally {command} failed: {done.stderr.strip()}")


def _start_guard(run: Run, server: Server) -> None:
    with programs.running([run.build / "tally", "guard", server.pid, "--dry-run", "--",
                           *server.client_command()], preload=None) as guard:
        if not (guard.stdout and guard.stdout.readline()):
            raise BenchError("the guard did not start")


def _scrape(address: str) -> None:
    with urllib.request.urlopen(address) as reply:
        reply.read()


def _time(run: Run, table: Table, column: str, row: str, action: Callable[[], None]) -> None:
    case = f"{column}: {row}"
    for _ in range(run.rounds(quick=3, full=9)):
        began = time.monotonic()
        action()
        run.record(case, run.arms[0], {"ms": (time.monotonic() - began) * 1000})
    name = row.replace(" SOURCE", "").partition(" -o ")[0]
    table.put(column, name, median(run.readings(case, run.arms[0], "ms")))


def _load(run: Run, server: Server, pool_mib: int, connections: int) -> None:
    fill_pool(server, pool_mib)
    for _ in range(connections):
        server.session().sql("SET @kept = REPEAT('x', 200000)")
    with server.under_load():
        session = server.session()
        session.sql("SET group_concat_max_len = 100000000")
        for _ in range(run.pick(smoke=1, quick=10, full=10)):
            session.sql("SELECT LENGTH(GROUP_CONCAT(REPEAT(c, 4))) FROM sbtest1")
            time.sleep(1)


def _measure_server(run: Run, kind: str, size: str, sizes: Table, times: Table) -> None:
    scale, column = _SCALES[size], f"{kind}, {size}"
    pool_mib = scale * run.pick(smoke=8, quick=384, full=384)
    connections = scale * run.pick(smoke=2, quick=200, full=200)
    check_memory(2 * pool_mib)
    options = f"lg_prof_sample:{_LG_SAMPLE[size]},history_interval_ms:{200 // scale}"
    flags = [*FLAGS, f"--innodb-buffer-pool-size={pool_mib}M",
             f"--max-connections={connections + 50}"]
    recording = run.scratch / "commands.tally"
    with database(run, kind, run.arms[0], flags=flags, variables={"TALLY_CONF": options}) as server:
        _load(run, server, pool_mib, connections)
        run.tally("export", server.pid, "--format", "recording", "--with-statements", "-o",
                  recording)
        facts = {"RSS in MiB": programs.memory_status(server.pid)["VmRSS"] / (1 << 20),
                 "connections": connections,
                 "stacks": run.tally("export", server.pid, "--format", "collapsed").count("\n"),
                 "intervals": json.loads(run.tally("leaks", server.pid, "--json"))["intervals"]}
        for name, value in facts.items():
            sizes.put(column, name, value)
        timed = partial(_time, run, times, f"{column}, live")
        for command in _VIEWS + _CONTROLS:
            timed(command, partial(_ask, run, command, server.pid))
        timed("guard, to start", partial(_start_guard, run, server))
        with programs.running([run.build / "tally", "serve", server.pid, "--listen", 0],
                              preload=None) as serve:
            address = serve.stdout.readline().split()[-1] if serve.stdout else ""
            timed("serve, a scrape", partial(_scrape, address))
    for command in _VIEWS:
        _time(run, times, f"{column}, recording", command, partial(_ask, run, command, recording))


def measure(run: Run) -> list[Table]:
    if not run.arms[0].is_ours:
        raise BenchError(f"tally cannot ask a process on {run.arms[0].name}")
    kinds = server_kinds(run) if run.servers else ["mysql"]
    run.progress.plan(len(kinds) * len(_SCALES))
    sizes = Table("commands-sizes", "The servers that were asked", digits=0)
    times = Table("commands", "Median time of each command in ms", digits=0)
    for kind in kinds:
        for size in _SCALES:
            run.progress.step(f"{kind}, {size}")
            _measure_server(run, kind, size, sizes, times)
    return [times, sizes]


SUITE = Suite("commands", "the time of every command, on a small and a large server", measure,
              (OURS,), 120, 200)
