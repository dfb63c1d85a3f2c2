"""The table of suites.

A new suite is a module here that defines SUITE, a row below, and a section in
docs/contributing/benchmarks.md. To publish its figures, give it two markers in docs/results.md.
"""

from bench.suites import commands
from bench.suites import explain
from bench.suites import extremes
from bench.suites import faults
from bench.suites import guard
from bench.suites import history
from bench.suites import hits
from bench.suites import idle
from bench.suites import instructions
from bench.suites import latency
from bench.suites import leaks
from bench.suites import micro
from bench.suites import patterns
from bench.suites import outside
from bench.suites import programs
from bench.suites import report
from bench.suites import rss
from bench.suites import samples
from bench.suites import scale
from bench.suites import servers
from bench.suites import sessions
from bench.suites import soak
from bench.suites import statements
from bench.suites import switching
from bench.suites import top

SUITES = (
    micro.SUITE,
    instructions.SUITE,
    scale.SUITE,
    rss.SUITE,
    idle.SUITE,
    extremes.SUITE,
    patterns.SUITE,
    faults.SUITE,
    switching.SUITE,
    samples.SUITE,
    servers.SUITE,
    programs.SUITE,
    latency.SUITE,
    commands.SUITE,
    top.SUITE,
    explain.SUITE,
    outside.SUITE,
    sessions.SUITE,
    statements.SUITE,
    history.SUITE,
    hits.SUITE,
    leaks.SUITE,
    guard.SUITE,
    report.SUITE,
    soak.SUITE,
)
