"""The table of suites.

A new suite is a module here that defines SUITE, a row below, and a section with its two markers in
docs/results.md.
"""

from bench.suites import instructions
from bench.suites import micro

SUITES = (
    micro.SUITE,
    instructions.SUITE,
)
