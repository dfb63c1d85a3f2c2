"""What /proc says about this machine and about a process on it."""

from __future__ import annotations

import os
import platform
import re
import time
from pathlib import Path


def _bytes(path: str, field: str) -> int:
    for line in Path(path).read_text().splitlines():
        if line.startswith(f"{field}:"):
            return int(line.split()[1]) * 1024
    raise ProcessLookupError(f"{path} has no {field}: the process has ended")


def available_bytes() -> int:
    return _bytes("/proc/meminfo", "MemAvailable")


def status_bytes(pid: int, field: str) -> int:
    """A size from the process's status, such as RssAnon or VmHWM."""
    return _bytes(f"/proc/{pid}/status", field)


def cpu_seconds(pid: int) -> float:
    """The CPU time of all the process's threads, past and present, to the nanosecond."""
    # The clock that clock_getcpuclockid(3) gives, which Python does not wrap.
    return time.clock_gettime(~pid << 3 | 2)


def page_faults(pid: int) -> int:
    """Minor and major faults together."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[7]) + int(fields[9])


def describe() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    setting = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    huge_pages = re.search(r"\[(\w+)\]", setting.read_text()) if setting.exists() else None
    return ", ".join([
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}",
        f"{_bytes('/proc/meminfo', 'MemTotal') / (1 << 30):.0f} GiB",
        f"Linux {'.'.join(platform.release().split('.')[:2])}",
        " ".join(platform.libc_ver()),
        f"huge pages: {huge_pages[1] if huge_pages else 'none'}",
    ])
