"""Makes docs/report.png: MySQL under sysbench, with a leaking UDF and a hill of open tables.

    PYTHONPATH=tests python3 tests/page/picture.py

The report and its recording stay in the build folder, as picture.html and picture.tally.
"""

import time

from support import Server, paths, tally
from support.browser import Browser

WIDTH, FLAME_HEIGHT = 1280, 400
SECONDS, LEAKY_CALLS, HANDLERS = 80, 700_000, 1500
# The share of the handlers that are open, by the share of the time that has passed.
HILL = ((0, 0), (0.25, 0), (0.45, 1), (0.6, 1), (0.8, 0), (1, 0))


def height(progress):
    for (start, low), (end, high) in zip(HILL, HILL[1:]):
        if progress <= end:
            return low + (high - low) * (progress - start) / (end - start)


def misbehave(server):
    """Goes by the clock, so that the picture is the same on a slow machine."""
    leaker, reader = server.session(), server.session()
    started, calls, handlers = time.monotonic(), 0, 0
    while (progress := (time.monotonic() - started) / SECONDS) < 1:
        due = int(progress * LEAKY_CALLS) - calls
        leaker.sql(f"DO BENCHMARK({due}, leaky())")
        calls += due
        wanted = int(height(progress) * HANDLERS)
        for number in range(handlers, wanted):
            reader.sql(f"HANDLER orders OPEN AS reader{number}")
        for number in range(wanted, handlers):
            reader.sql(f"HANDLER reader{number} CLOSE")
        handlers = wanted
        time.sleep(0.2)


def record(recording):
    udf = paths.built("history", "history_leaky.so")
    flags = ["--table-open-cache=20", "--table-open-cache-instances=1", "--skip-log-bin"]
    with Server("mysql", options="history_interval_ms:500", plugin_dir=udf.parent,
                flags=flags) as server:
        server.sysbench_prepare(2, 10000)
        server.sql(f"CREATE FUNCTION leaky RETURNS INTEGER SONAME '{udf.name}'")
        server.sql("CREATE TABLE orders (a INT PRIMARY KEY, b INT, c INT, KEY (b), KEY (c))"
                   " PARTITION BY HASH (a) PARTITIONS 512")
        with server.under_load(2):
            misbehave(server)
            tally("export", server.pid, "--format", "recording", "-o", recording)
            tally("report", server.pid, "-o", recording.with_suffix(".html"))


def photograph(report, picture):
    with Browser() as browser:
        browser.resize(WIDTH, 900)
        browser.open(report)
        browser.resize(WIDTH, browser.script(
            "return document.getElementById('boxes').offsetTop") + FLAME_HEIGHT)
        picture.write_bytes(browser.screenshot())


if __name__ == "__main__":
    record(paths.BUILD / "picture.tally")
    photograph(paths.BUILD / "picture.html", paths.SOURCE / "docs/report.png")
