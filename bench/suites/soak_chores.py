"""What the soak does to a server. Each chore checks its own answer, and raises if it is wrong."""

from __future__ import annotations

import contextlib
import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bench.driver.errors import BenchError
from support import Server, Session, run, wait_until

# The caches hold fewer tables than a dump opens, and the binary log cannot fill the disk.
SERVER_FLAGS = ("--table-open-cache=1000", "--table-definition-cache=1000",
                "--loose-innodb-buffer-pool-size-max=256M", "--max-binlog-size=32M",
                "--binlog-expire-logs-seconds=120")

_TRANSACTIONS_PER_SECOND = 25
_SYSBENCH_THREADS = (8, 128, 32)
_POOL_BYTES = (256 << 20, 128 << 20)
_VISITORS, _CROWD = 5, 200
_SORT = "SELECT c, pad FROM sbtest1 WHERE id <= 1000 ORDER BY c LIMIT 990, 10"
_ARTICLES, _TOPICS, _VOCABULARY, _WORDS_PER_ARTICLE = 2000, 20, 500, 40

# What `tally` is asked in turn. The list leaves each setting as it found it.
_REQUESTS = (
    "top --json", "export --format heap -o -", "set prof.active false", "get stats",
    "set prof.active true", "top --by thread --json", "set tally.prof.lg_sample 10",
    "export --format pprof -o -", "set tally.prof.lg_sample 19", "leaks --json",
    "set arenas.dirty_decay_ms 0", "set arenas.dirty_decay_ms 5000", "purge",
    "set background_thread false", "set background_thread true", "export --format massif -o -",
    "export --format recording -o -", "explain --json", "set prof.reset 19", "top --json",
)


@dataclass
class Subject:
    """A server under the soak."""

    server: Server
    tally: Path | None  # None on another allocator
    tables: int  # for the dump
    round_seconds: int = 0

    def ask(self, verb: str, *arguments: str) -> str:
        assert self.tally is not None
        return run([self.tally, verb, self.server.pid, *arguments], preload=None).stdout


def _expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise BenchError(f"{what}: expected {wanted}, and got {found}")


def _article(number: int) -> str:
    words = random.Random(number).choices(range(_VOCABULARY), k=_WORDS_PER_ARTICLE)
    return f"({number}, 'topic{number % _TOPICS} {' '.join(f'word{word}' for word in words)}')"


def prepare(subject: Subject) -> None:
    with subject.server.session() as session:
        session.sql("CREATE TABLE articles (id INT PRIMARY KEY, body TEXT, FULLTEXT (body));"
                    f"INSERT INTO articles VALUES {','.join(map(_article, range(_ARTICLES)))};"
                    "CREATE DATABASE nightly; USE nightly")
        for number in range(subject.tables):
            session.sql(f"CREATE TABLE t{number} (id INT PRIMARY KEY, note VARCHAR(100), day DATE)"
                        f" STATS_PERSISTENT=0; INSERT INTO t{number} VALUES (1, 'one', NULL)")


def check_data(subject: Subject) -> None:
    for row in subject.server.sql("CHECK TABLE sbtest1, sbtest2, articles EXTENDED"):
        _expect(f"CHECK TABLE {row[0]}", row[-1], "OK")


def _sysbench(subject: Subject, turn: int) -> None:
    subject.server.sysbench_run(
        _SYSBENCH_THREADS[turn % len(_SYSBENCH_THREADS)],
        max(subject.round_seconds // len(_SYSBENCH_THREADS) - 1, 1),
        flags=["--rand-type=uniform", f"--rate={_TRANSACTIONS_PER_SECOND}"])


def _connect_and_sort(subject: Subject, count: int) -> None:
    with contextlib.ExitStack() as stack:
        sessions = [stack.enter_context(Session(subject.server.socket)) for _ in range(count)]
        for session in sessions:
            session.send(f"USE test; SET @kept = REPEAT('x', 50000); {_SORT}")
        for session in sessions:
            _expect("rows of a sort", len(session.receive()), 10)


def _resize_pool(subject: Subject, turn: int) -> None:
    size = _POOL_BYTES[turn % len(_POOL_BYTES)]
    server = subject.server
    server.sql(f"SET GLOBAL innodb_buffer_pool_size = {size}")

    def done() -> bool:
        status = {row[0]: str(row[1]) for row in server.sql("SHOW STATUS LIKE 'Innodb%'")}
        held = int(status["Innodb_buffer_pool_pages_total"]) * int(status["Innodb_page_size"])
        return (abs(held - size) < size / 10
                and status.get("Innodb_buffer_pool_resize_status_code", "0") == "0")

    wait_until(done, f"a buffer pool of {size} bytes", interval=0.5)


def _dump(subject: Subject, _: int) -> None:
    server = subject.server
    text = run([server.installation.dumper, *server.client_command()[1:], "--single-transaction",
                "--skip-triggers", "nightly"], preload=None).stdout
    _expect("rows in the dump", text.count("(1,'one',NULL)"), subject.tables)


def _search(subject: Subject, turn: int) -> None:
    number, word = turn % _ARTICLES, f"word{turn % _VOCABULARY}"
    with Session(subject.server.socket) as session:
        session.sql(f"USE test; REPLACE INTO articles VALUES {_article(number)}")
        for query, mode in ((f"{word} word7", "NATURAL LANGUAGE"), (f"+{word[:6]}*", "BOOLEAN")):
            rows = session.sql(f"SELECT id FROM articles WHERE MATCH (body) "
                               f"AGAINST ('{query}' IN {mode} MODE) LIMIT 1")
            _expect(f"rows for {query}", len(rows), 1)
        found = session.value("SELECT COUNT(*) FROM articles WHERE MATCH (body) "
                              f"AGAINST ('+topic{turn % _TOPICS}' IN BOOLEAN MODE)")
        _expect("articles on a topic", found, str(_ARTICLES // _TOPICS))


def _tally(subject: Subject, turn: int) -> None:
    if subject.tally:
        request = _REQUESTS[turn % len(_REQUESTS)].split()
        answer = subject.ask(*request)
        if "--json" in request:
            json.loads(answer)


class Chore(NamedTuple):
    name: str
    times: int  # in a round, evenly spaced
    do: Callable[[Subject, int], None]  # is given the number of times that it was done before


CHORES = (
    Chore("sysbench", len(_SYSBENCH_THREADS), _sysbench),
    Chore("short connections", 30, lambda subject, _: _connect_and_sort(subject, _VISITORS)),
    Chore("a crowd of connections", 1, lambda subject, _: _connect_and_sort(subject, _CROWD)),
    Chore("pool resizes", len(_POOL_BYTES), _resize_pool),
    Chore("dumps", 1, _dump),
    Chore("full-text searches", 30, _search),
    Chore("tally", len(_REQUESTS), _tally),
)
