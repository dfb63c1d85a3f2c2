"""Puts a suite's tables and charts into the results page, between that suite's markers."""

from __future__ import annotations

import re
from pathlib import Path

from bench.driver.chart import chart_svg
from bench.driver.errors import BenchError
from bench.driver.markdown import escape, table_text
from bench.driver.results import Result, Table

_CHARTS = "charts"  # a folder beside the page


def _write_chart(table: Table, page: Path) -> str:
    """Returns the Markdown that shows the chart."""
    if not re.fullmatch(r"[\w-]+", table.name):
        raise BenchError(f"{table.name!r} cannot name a chart's file")
    (page.parent / _CHARTS).mkdir(exist_ok=True)
    (page.parent / _CHARTS / f"{table.name}.svg").write_text(chart_svg(table))
    return f"![{escape(table.title)}]({_CHARTS}/{table.name}.svg)\n"


def publish(result: Result, page: Path) -> None:
    begin, end = f"<!-- begin {result.suite} -->\n", f"<!-- end {result.suite} -->"
    before, _, rest = page.read_text().partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise BenchError(f"{page} has no place for these results. Add the lines "
                         f"{begin.strip()} and {end}")
    parts = [f"Measured on {escape(result.date)} ({escape(result.machine)}) with:\n",
             f"    {' '.join(result.command.split())}\n"]
    for table in result.tables:
        parts.append(table_text(table))
        if table.chart:
            parts.append(_write_chart(table, page))
    page.write_text(before + begin + "\n".join(["", *parts, ""]) + end + after)
