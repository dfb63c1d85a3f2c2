"""The progress line, with the time left."""

from __future__ import annotations

import sys
import time

_LOG_EVERY_SECONDS = 15  # where there is no terminal to rewrite a line on


class Progress:
    """Follows one suite. `later_seconds` is what the suites after it are expected to take."""

    def __init__(self, suite: str, expected_seconds: float, later_seconds: float) -> None:
        self._suite = suite
        self._expected_seconds = expected_seconds
        self._later_seconds = later_seconds
        self._steps = 1
        self._done = 0
        self._started = self._logged = time.monotonic()

    def plan(self, steps: int) -> None:
        """Says how many times `step` will be called."""
        self._steps = steps

    def step(self, label: str) -> None:
        """Announces a step that is about to begin."""
        now = time.monotonic()
        left = self._expected_seconds
        if self._done:
            left = (now - self._started) / self._done * max(self._steps - self._done, 0)
        self._done += 1
        minutes, seconds = divmod(round(left + self._later_seconds), 60)
        line = f"{self._suite} {self._done}/{self._steps}, {minutes}:{seconds:02} left: {label}"
        if sys.stderr.isatty():
            print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)
        elif self._done == 1 or now - self._logged >= _LOG_EVERY_SECONDS:
            self._logged = now
            print(line, file=sys.stderr, flush=True)

    def close(self) -> None:
        if sys.stderr.isatty():
            print("\r\033[K", end="", file=sys.stderr, flush=True)
