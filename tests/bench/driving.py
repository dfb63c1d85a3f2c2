"""Runs bench/run for the tests beside this file."""

import json
import tempfile
from pathlib import Path

from support import paths, run


def bench(*arguments, check=True):
    return run([paths.SOURCE / "bench/run", *arguments, "--build", paths.BUILD], preload=None,
               check=check, timeout=500)


def tables(*arguments):
    """The values of a smoke run, by table, row and column."""
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "results.json")
        bench(*arguments, "--smoke", "--json", saved)
        results = json.loads(saved.read_text())["results"]
    return {table["name"]: {row: {column: figure["value"] for column, figure in cells.items()}
                            for row, cells in table["rows"].items()}
            for result in results for table in result["tables"]}
