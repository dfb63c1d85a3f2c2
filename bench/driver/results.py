"""What a suite returns, and the JSON file that keeps it."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from bench.driver.errors import BenchError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Figure:
    """A measured value, with its 95% interval where one is known."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass
class Table:
    """Figures by row and column. Both appear in the order in which they were first put."""

    name: str  # unique among all suites; it names the chart's file
    title: str  # says what is measured, and in which unit
    digits: int = 1  # shown after the point
    chart: bool = False
    rows: dict[str, dict[str, Figure]] = field(default_factory=dict)

    def put(self, row: str, column: str, figure: Figure | float) -> None:
        cell = figure if isinstance(figure, Figure) else Figure(figure)
        self.rows.setdefault(row, {})[column] = cell

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for cells in self.rows.values() for column in cells))


@dataclass
class Result:
    """One run of one suite."""

    suite: str
    command: str
    date: str
    machine: str
    arms: dict[str, str]  # the files and settings of each
    tables: list[Table]
    samples: list[dict[str, Any]]  # the readings that the tables were made from


def save(results: list[Result], path: Path) -> None:
    document = {"version": FORMAT_VERSION, "results": [asdict(result) for result in results]}
    path.write_text(json.dumps(document, indent=1) + "\n")


def _load_table(stored: dict[str, Any]) -> Table:
    rows = {row: {column: Figure(**figure) for column, figure in cells.items()}
            for row, cells in stored["rows"].items()}
    return Table(stored["name"], stored["title"], stored["digits"], stored["chart"], rows)


def load(path: Path) -> list[Result]:
    try:
        document = json.loads(path.read_text())
        if document["version"] != FORMAT_VERSION:
            raise BenchError(f"{path} has format version {document['version']}, and this driver "
                             f"reads version {FORMAT_VERSION}")
        for stored in document["results"]:
            stored["tables"] = [_load_table(table) for table in stored["tables"]]
        return [Result(**stored) for stored in document["results"]]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BenchError(f"{path} is not a results file from bench/run: {error!r}") from error
