"""Drives the programs that are written with cases.h."""

from __future__ import annotations

import os
import tempfile
import unittest
from pathlib import Path
from typing import Any, Sequence

from .programs import Word, run

# The default sampling rate, and the densest: every block is a sample.
RATES = ("", "lg_prof_sample:0")

needs_root = unittest.skipUnless(os.geteuid() == 0, "only root can set this up")


class CaseTest(unittest.TestCase):
    """Each test has a folder of its own, in which its programs run."""

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix="tally-case-")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def passes(self, *command: Word, rates: Sequence[str] = RATES, options: str = "",
               output: str = "", **how: Any) -> None:
        """At each rate, `command` must succeed and print only `output`. `how` goes to `run`."""
        for rate in rates:
            with self.subTest(command=" ".join(map(str, command)), rate=rate):
                result = run(command, options=",".join(filter(None, (rate, options))),
                             cwd=self.folder, **how)
                self.assertEqual((result.stdout, result.stderr), (output, ""))

    def all_pass(self, *program: Word, **how: Any) -> None:
        """Every case that `program` lists must pass."""
        names = run(program, preload=None).stdout.split()
        self.assertTrue(names)
        for name in names:
            self.passes(*program, name, **how)
