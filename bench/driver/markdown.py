"""Results as Markdown, aligned so that it also reads well on a terminal."""

from __future__ import annotations

import re

from bench.driver.results import Figure, Table


def figure_text(figure: Figure, digits: int) -> str:
    text = f"{figure.value:,.{digits}f}"
    if figure.low is None or figure.high is None:
        return text
    return f"{text} ({figure.low:,.{digits}f} to {figure.high:,.{digits}f})"


def escape(text: str) -> str:
    """Keeps a name from the command line or a results file from being read as markup."""
    return re.sub(r"([\\|<>\[\]`*])", r"\\\1", re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text))


def _upright(table: Table) -> Table:
    """Turns a table that is wider than it is long, so that it fits a page."""
    if len(table.columns) <= len(table.rows):
        return table
    turned = Table(table.name, table.title, table.digits)
    for row, cells in table.rows.items():
        for column, figure in cells.items():
            turned.put(column, row, figure)
    return turned


def table_text(table: Table) -> str:
    table = _upright(table)
    columns = table.columns
    lines = [["", *map(escape, columns)]]
    for row, cells in table.rows.items():
        lines.append([escape(row), *(figure_text(cells[column], table.digits)
                                     if column in cells else "" for column in columns)])
    first, *widths = (max(3, *map(len, column)) for column in zip(*lines))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    body = "\n".join(
        "| " + " | ".join([label.ljust(first), *map(str.rjust, cells, widths)]) + " |"
        for label, *cells in lines)
    return f"{escape(table.title)}:\n\n{body}\n"
