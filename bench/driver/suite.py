"""What a suite is, and what it is given to work with."""

from __future__ import annotations

import fnmatch
import json
import random
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from bench.driver.arms import Arm, Witness
from bench.driver.errors import BenchError
from bench.driver.progress import Progress
from bench.driver.results import Table

BENCH = Path(__file__).resolve().parent.parent

Value = TypeVar("Value")


@dataclass
class Run:
    """One run of one suite: what the user chose, and the means to measure it."""

    build: Path
    scratch: Path  # a folder that is removed afterwards
    arms: list[Arm]  # the first is the subject, which ratios compare with each of the others
    effort: str  # "smoke", "quick" or "full"
    progress: Progress
    case_patterns: Sequence[str] = ()
    chosen_rounds: int | None = None
    servers: Mapping[str, Path | None] = field(default_factory=dict)  # as given to --server
    samples: list[dict[str, Any]] = field(default_factory=list)
    shuffler: random.Random = field(default_factory=lambda: random.Random(0))

    def pick(self, *, smoke: Value, quick: Value, full: Value) -> Value:
        """The setting for the chosen effort. A smoke run only shows that the suite works."""
        return {"smoke": smoke, "quick": quick, "full": full}[self.effort]

    def rounds(self, *, quick: int, full: int) -> int:
        return self.chosen_rounds or self.pick(smoke=1, quick=quick, full=full)

    def cases(self, usual: Sequence[str], others: Sequence[str] = ()) -> list[str]:
        """The cases that --cases selects from both lists, or without it the usual ones."""
        if not self.case_patterns:
            return list(usual)
        known = list(dict.fromkeys([*usual, *others]))
        for pattern in self.case_patterns:
            if not fnmatch.filter(known, pattern):
                raise BenchError(f"no case matches '{pattern}'. The cases are: {', '.join(known)}")
        return [case for case in known
                if any(fnmatch.fnmatch(case, pattern) for pattern in self.case_patterns)]

    def shuffled(self, items: Sequence[Value]) -> list[Value]:
        return self.shuffler.sample(items, len(items))

    def interleave(self, cases: Sequence[str], rounds: int) -> Iterator[tuple[str, Arm]]:
        """Each case on each arm in each round, with progress. A case's arms run back to back."""
        self.progress.plan(rounds * len(cases) * len(self.arms))
        for _ in range(rounds):
            for case in self.shuffled(cases):
                for arm in self.shuffled(self.arms):
                    self.progress.step(f"{case} on {arm.name}")
                    yield case, arm

    def built(self, name: str, folder: str = "bench") -> Path:
        """A program or preload from the CMakeLists.txt in `folder`."""
        path = self.build / folder / name
        if not path.is_file():
            raise BenchError(f"{path} is missing. Build it: cmake --build {self.build}")
        return path

    def tally(self, *arguments: object) -> str:
        """What the `tally` command of this build prints."""
        done = subprocess.run([self.built("tally", "."), *map(str, arguments)],
                              capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise BenchError(f"tally {arguments[0]} failed: {done.stderr.strip()}")
        return done.stdout

    def witness(self, arm: Arm, preloads: Sequence[Path] = ()) -> Witness:
        """The means to start processes on `arm`. Call its `verify` before using their figures."""
        self.built("bench_witness.so")
        return Witness(arm, self.build, self.scratch, preloads)

    def measure(self, case: str, arm: Arm, command: Sequence[str | Path]) -> dict[str, float]:
        """Runs a command that prints a JSON object of readings, and records and returns them."""
        readings: dict[str, float] = json.loads(self.witness(arm).output(command))
        self.record(case, arm, readings)
        return readings

    def record(self, case: str, arm: Arm, readings: Mapping[str, Any]) -> None:
        """Keeps readings for `readings` and for the JSON file."""
        self.samples.append({"case": case, "arm": arm.name, **readings})

    def readings(self, case: str, arm: Arm, key: str) -> list[Any]:
        """One reading from each round so far, in order."""
        return [sample[key] for sample in self.samples
                if sample["case"] == case and sample["arm"] == arm.name and key in sample]


@dataclass(frozen=True)
class Suite:
    """A row of the table in bench/suites/__init__.py."""

    name: str
    summary: str
    measure: Callable[[Run], list[Table]]
    arms: Sequence[str]  # unless --arms says otherwise
    quick_seconds: int  # roughly, on two cores
    full_seconds: int
