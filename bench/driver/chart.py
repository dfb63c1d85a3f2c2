"""A table as an SVG chart: a group of bars for each row, from zero, with their intervals."""

from __future__ import annotations

from collections.abc import Callable
from html import escape

from bench.driver.arms import OURS
from bench.driver.markdown import figure_text
from bench.driver.results import Figure, Table

_WIDTH = 820
_MARGIN = 12
_LINE = 20
_BAR = 14
_BARS_LEFT = 200
_BARS_WIDTH = 440  # leaves room on the right for the longest figure
_OUR_COLOUR = "#1f6feb"
_PEER_COLOUR = "#9aa4b1"


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y + _BAR - 3}" {attributes}>{escape(text)}</text>'


def _scale(figures: list[Figure]) -> Callable[[float], float]:
    """Maps a value to its place across the chart."""
    ends = [0.0, *(end for figure in figures for end in (figure.value, figure.low, figure.high)
                   if end is not None)]
    least, span = min(ends), (max(ends) - min(ends)) or 1
    return lambda value: _BARS_LEFT + (value - least) / span * _BARS_WIDTH


def _bar(label: str, figure: Figure, digits: int, y: int, place: Callable[[float], float]) -> str:
    left, right = sorted((place(0), place(figure.value)))
    colour = _OUR_COLOUR if label.startswith(OURS) else _PEER_COLOUR
    parts = [_text(_BARS_LEFT - _MARGIN, y, label, 'text-anchor="end"'),
             f'<rect x="{left:.1f}" y="{y}" width="{right - left:.1f}" height="{_BAR}" '
             f'fill="{colour}"/>']
    if figure.low is not None and figure.high is not None:
        parts.append(f'<path d="M{place(figure.low):.1f} {y + _BAR // 2}'
                     f'H{place(figure.high):.1f}" stroke="black"/>')
        right = max(right, place(figure.high))
    return "".join([*parts, _text(right + _MARGIN / 2, y, figure_text(figure, digits))])


def chart_svg(table: Table) -> str:
    """Each group has its own scale, since rows may differ a hundredfold."""
    groups = table.rows
    if len(table.columns) == 1:
        column = table.columns[0]
        groups = {column: {row: cells[column] for row, cells in table.rows.items()}}
    parts = [_text(_MARGIN, _MARGIN, table.title, 'font-size="14" font-weight="bold"')]
    y = _MARGIN + _LINE
    for heading, cells in groups.items():
        y += _MARGIN
        parts.append(_text(_MARGIN, y, heading, 'font-weight="bold"'))
        y += _LINE
        place = _scale(list(cells.values()))
        for label, figure in cells.items():
            parts.append(_bar(label, figure, table.digits, y, place))
            y += _LINE
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y + _MARGIN}" '
        f'viewBox="0 0 {_WIDTH} {y + _MARGIN}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
