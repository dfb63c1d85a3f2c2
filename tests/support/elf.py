"""What binutils say about a shared library or a program."""

from __future__ import annotations

import re
from pathlib import Path

from .programs import run


def dynamic_symbols(path: Path, defined: bool) -> set[str]:
    """The names that a file exports, or those that it imports."""
    which = "--defined-only" if defined else "--undefined-only"
    lines = run(["nm", "--dynamic", which, path], preload=None).stdout.splitlines()
    return {line.split()[-1].partition("@")[0] for line in lines}


def needed_libraries(path: Path) -> set[str]:
    listing = run(["readelf", "--dynamic", path], preload=None).stdout
    return set(re.findall(r"\(NEEDED\).*\[(.*)\]", listing))


def thread_local_bytes(path: Path) -> int:
    listing = run(["readelf", "--segments", "--wide", path], preload=None).stdout
    return sum(int(size, 16) for size in re.findall(r"^ +TLS(?: +\S+){4} +(\S+)", listing, re.M))
