"""Large statements wait for memory, on real servers. Nothing here asserts how long anything took:
`bench/run guard` does."""

import contextlib
import json
import os
import random
import signal
import subprocess
import threading
import time
import unittest
import urllib.request

from prof.tally.guard.scenes import connect, hog, is_mariadb, leave, lift, start
from support import herds, paths, running, tally, wait_until
from support.programs import memory_status
from support.runaways import INTERRUPTED, MIB, USER, forget_peak, guarding, prepare
from support.session import SqlError
from support.statement_mix import row_of, statements

POOL = ("--thread-handling=pool-of-threads", "--thread-pool-size=2")
REPORT = "SELECT COUNT(DISTINCT c) FROM orders"
# It holds much and goes on running, so that there is something to wait for.
SLEEPER = ("SELECT LENGTH(GROUP_CONCAT(REPEAT('x', 1000000), IF(n = 50, SLEEP(600), '')))"
           " FROM (WITH RECURSIVE r AS (SELECT 0 n UNION SELECT n + 1 FROM r WHERE n < 50)"
           " SELECT * FROM r) counted")


class Scene:
    flags = ()

    @classmethod
    def setUpClass(cls):
        cls.server = start(cls.kind, [*herds.FLAGS, *cls.flags])
        cls.server.start()
        cls.addClassCleanup(cls.server.close)
        cls.addClassCleanup(cls.server.kill)
        prepare(cls.server)
        herds.prepare_reports(cls.server)

    def setUp(self):
        lift(self.server)

    def count(self, name):
        return int(tally("get", self.server.pid, f"tally.guard.{name}").stdout)

    def end(self, session):
        """KILL only asks. Until the thread obeys, it still sleeps and its memory is in the RSS."""
        self.server.sql(f"KILL {session.id}")
        listed = f"SELECT 1 FROM information_schema.PROCESSLIST WHERE ID = {session.id}"
        wait_until(lambda: not self.server.sql(listed), "the connection to end")

    @contextlib.contextmanager
    def no_room(self, *flags):
        """Under a guard, with so little room that any large statement waits for the sleeper."""
        with connect(self.server, "root") as sleeper, contextlib.ExitStack() as stack:
            sleeper.send(SLEEPER)
            stack.callback(lambda: self.server.alive() and self.end(sleeper))
            stack.callback(lambda: self.server.alive() and lift(self.server))
            wait_until(lambda: "User sleep" in str(self.server.sql("SHOW PROCESSLIST")))
            with guarding(self.server, "--exempt", "root", *flags) as guard:
                leave(self.server, memory_status(self.server.pid)["VmRSS"] // 30)
                yield guard

    @contextlib.contextmanager
    def held(self, sql=REPORT):
        with connect(self.server) as session:
            session.send(sql)
            wait_until(lambda: self.count("held") == 1, f"a hold of {sql}", timeout=20)
            yield session


class Herds(Scene):
    size = int(os.environ.get("HERD", 60))

    def test_a_herd_stays_under_the_limit_and_none_fails(self):
        with herds.connections(self.server, self.size) as sessions, guarding(self.server) as guard:
            herds.stampede(sessions[:1])  # The table is read into the buffer pool.
            limit = leave(self.server, self.size * 6 * MIB)
            forget_peak(self.server)
            try:
                herds.stampede(sessions)
            except SqlError as error:
                self.fail(f"{error}\n{''.join(guard.lines)}")
            self.assertLess(memory_status(self.server.pid)["VmHWM"], limit, guard.lines)
            self.assertEqual(guard.events("kill"), [])
            self.assertGreater(self.count("waits"), 0)


class Holds(Scene):
    def test_a_wait_shows_and_ends_with_a_kill_or_a_timeout(self):
        with self.no_room() as guard:
            with self.held() as session:
                self.assertIn(f"of user {USER}", guard.wait_for("holding")["message"])
                answer = json.loads(tally("sessions", self.server.pid, "--json").stdout)
                self.assertEqual([row["id"] for row in answer["sessions"]
                                  if row["held_seconds"] is not None], [session.id])
                doctor = tally("doctor", self.server.pid, check=False)
                self.assertIn("wait for memory", doctor.stdout)
                self.server.sql(f"KILL QUERY {session.id}")
                with self.assertRaises(SqlError) as caught:
                    session.receive()
                self.assertIn(caught.exception.code, INTERRUPTED)
            guard.wait_for("released")
            timed = (f"SET STATEMENT max_statement_time = 2 FOR {REPORT}" if is_mariadb(self.server)
                     else REPORT.replace("SELECT", "SELECT /*+ MAX_EXECUTION_TIME(2000) */"))
            with connect(self.server) as session:
                self.assertRaises(SqlError, session.sql, timed)
            self.assertEqual(guard.events("kill"), [])

    def metric(self, name):
        with running([paths.TALLY, "serve", self.server.pid, "--listen", 0], preload=None) as serve:
            with urllib.request.urlopen(serve.stdout.readline().split()[-1]) as reply:
                return float(reply.read().decode().split(f"\ntally_{name} ")[1].split()[0])

    def test_every_wait_is_counted(self):
        """The sort is ended before it has touched its buffer, which says nothing of the next."""
        sort = "SELECT day, c FROM orders ORDER BY c"
        with self.no_room():
            for sql, runs in ((f"{REPORT} counted", 1), (sort, 1), (sort, 2)):
                seconds = self.metric("statement_wait_seconds_total")
                with self.held(sql) as session:
                    self.assertIn("(held) SELECT", tally("sessions", self.server.pid).stdout)
                    self.assertEqual(row_of(statements(self.server.pid), sql)["waiting"], 1)
                    self.assertEqual(self.metric("statements_waiting"), 1)
                    self.server.sql(f"KILL QUERY {session.id}")
                    self.assertRaises(SqlError, session.receive)
                row = row_of(statements(self.server.pid), sql)
                self.assertEqual((row["waiting"], row["waited_runs"]), (0, runs))
                self.assertGreater(self.metric("statement_wait_seconds_total"), seconds)
            self.assertIn("WAITED", tally("statements", self.server.pid).stdout)
            self.assertEqual(self.metric("statement_waits_total"), self.count("waits"))

    def test_it_ends_when_another_session_waits_for_it(self):
        for sql in ("ALTER TABLE orders COMMENT 'x'", "FLUSH TABLES orders WITH READ LOCK",
                    *(() if is_mariadb(self.server) else ["FLUSH TABLES WITH READ LOCK"])):
            with self.subTest(sql), self.no_room(), self.held():
                self.server.sql(f"SET lock_wait_timeout = 25; {sql}")

    def test_a_small_waiter_for_which_nobody_can_make_room_is_ended(self):
        with connect(self.server) as session, guarding(self.server) as guard:
            session.sql(REPORT)
            leave(self.server, memory_status(self.server.pid)["VmRSS"] // 30)
            self.assertRaises(SqlError, session.sql, REPORT)
            self.assertLess(guard.wait_for("kill")["frees_bytes"], 8 * MIB)

    def test_a_grouping_waits_in_its_temporary_table(self):
        with self.no_room(), self.held("SELECT c FROM orders GROUP BY c ORDER BY NULL") as session:
            self.server.sql(f"KILL QUERY {session.id}")
            self.assertRaises(SqlError, session.receive)

    def test_it_ends_when_the_guard_stops(self):
        with self.no_room() as guard, self.held() as session:
            guard.process.send_signal(signal.SIGSTOP)
            try:
                session.receive()
            finally:
                guard.process.kill()

    def assert_no_wait(self, user, *statements):
        waits = self.count("waits")
        with connect(self.server, user) as session, contextlib.suppress(SqlError):
            for sql in statements:
                session.sql(sql)
        self.assertEqual(self.count("waits"), waits, statements)

    def test_who_never_waits(self):
        self.server.sql("CREATE TABLE old LIKE orders; ALTER TABLE old ENGINE=MyISAM;"
                        "INSERT INTO old SELECT * FROM orders")
        with self.no_room("--spare-writes"):
            self.assert_no_wait("root", REPORT)
            self.assert_no_wait(USER, REPORT.replace("orders", "old"))
            self.assert_no_wait(USER, f"{REPORT} LOCK IN SHARE MODE")
            for first in ("INSERT INTO results VALUES (1)",
                          "SELECT * FROM numbers WHERE n = 1 LOCK IN SHARE MODE"):
                self.assert_no_wait(USER, "BEGIN", first, REPORT)
        for flag in "--dry-run", "--no-hold":
            # The hold of the guard before takes a moment to lapse.
            tally("set", self.server.pid, "tally.guard.grants", 1 << 62)
            with self.no_room(flag):
                self.assert_no_wait(USER, REPORT)

    def test_ordinary_transactions_never_wait(self):
        self.server.sysbench_prepare(rows=50000)
        self.server.sysbench_run(2, transactions=20)
        with self.no_room("--spare-writes"):
            waits = self.count("waits")
            self.server.sysbench_run(4, transactions=200)
            self.assertEqual(self.count("waits"), waits)

    def test_a_statement_that_peaks_at_97_percent_is_not_ended(self):
        sql = f"SELECT {hog(150, 'derived')}" if is_mariadb(self.server) else (
            "SELECT LENGTH(JSON_ARRAYAGG(CONCAT(a.n, REPEAT('x', 16000))) IS NULL) FROM numbers a,"
            " numbers b WHERE b.n < 5")
        sql = sql.replace("SLEEP(0.0005)", "SLEEP(0.003)")
        with connect(self.server) as session, guarding(self.server) as guard:
            session.sql("SET tmp_table_size = 1e9 DIV 1, max_heap_table_size = 1e9 DIV 1")
            for _ in range(2):
                tally("purge", self.server.pid)
                forget_peak(self.server)
                session.sql(sql)
            peak = memory_status(self.server.pid)["VmHWM"]
            tally("purge", self.server.pid)
            leave(self.server, int(peak / 0.97) - memory_status(self.server.pid)["VmRSS"])
            session.sql(sql)
            self.assertEqual(guard.events("kill"), [])


class Stress(Scene):
    """Holds beside DDL, row locks, flushes and KILLs, under guards that die; then a shutdown."""

    seconds = float(os.environ.get("SECONDS_OF_STRESS", 20))
    seed = int(os.environ.get("SEED", 1))
    CHORES = ("ALTER TABLE orders COMMENT 'x'", "FLUSH TABLES WITH READ LOCK; UNLOCK TABLES",
              "LOCK TABLES orders WRITE; UNLOCK TABLES", "FLUSH TABLES", "ANALYZE TABLE orders",
              "BEGIN; UPDATE orders SET day = day WHERE id < 50; DO SLEEP(0.1); COMMIT",
              f"BEGIN; SELECT * FROM orders WHERE id = 7 FOR UPDATE; {REPORT}; COMMIT",
              "SELECT * FROM information_schema.PROCESSLIST", "KILL QUERY {victim}")

    def work(self, seed, statements, ids, done, failures):
        chance = random.Random(seed)
        try:
            with connect(self.server, "root" if statements is self.CHORES else USER) as session:
                ids += [] if statements is self.CHORES else [session.id]
                while not done.wait(chance.random() * (1 if statements is self.CHORES else 0.05)):
                    with contextlib.suppress(SqlError):
                        victim = chance.choice(ids or [0])
                        session.sql(chance.choice(statements).format(victim=victim))
        except OSError as error:  # A hang shows as a timeout.
            failures.append(error)

    def test_nothing_hangs(self):
        chance, ids, done, failures = random.Random(self.seed), [], threading.Event(), []
        workers = [threading.Thread(target=self.work, args=(
            chance.random(), self.CHORES if number < 2 else herds.REPORTS, ids, done, failures))
            for number in range(22)]
        leave(self.server, 150 * MIB)
        for worker in workers:
            worker.start()
        until = time.monotonic() + self.seconds
        while time.monotonic() < until:
            with guarding(self.server) as guard:
                time.sleep(chance.uniform(1, 5))
                guard.process.send_signal(chance.choice((signal.SIGKILL, signal.SIGSTOP)))
                time.sleep(chance.random())
                guard.process.kill()
        done.set()
        for worker in workers:
            worker.join()
        self.assertEqual(failures, [])
        self.assertGreater(self.count("waits"), 0)
        lift(self.server)
        with self.no_room(), self.held():
            self.server.stop(check_log=False)


class MySql(Herds, Holds, unittest.TestCase):
    kind = "mysql"


class MariaDb(Herds, Holds, unittest.TestCase):
    kind = "mariadb"


class MariaDbPool(Herds, unittest.TestCase):
    kind, flags = "mariadb", POOL


class MariaDbBackup(Scene, unittest.TestCase):
    kind = "mariadb"

    def test_a_dump_of_huge_rows_that_just_fits_is_not_ended(self):
        self.server.sql("CREATE TABLE films (id INT PRIMARY KEY, reel LONGBLOB)")
        for number in range(2):
            self.server.sql(f"INSERT INTO films VALUES ({number}, REPEAT('x', {100 * MIB}))")

        def dump():
            tally("purge", self.server.pid)
            forget_peak(self.server)
            subprocess.run([self.server.installation.dumper, *self.server.client_command()[1:],
                            "--single-transaction", "--max-allowed-packet=1G", "test", "films"],
                           stdout=subprocess.DEVNULL, check=True)
            return memory_status(self.server.pid)["VmHWM"]

        peak = max(dump(), dump())
        tally("purge", self.server.pid)
        with guarding(self.server) as guard:
            leave(self.server, int(peak / 0.94) - memory_status(self.server.pid)["VmRSS"])
            dump()
            self.assertEqual(guard.events("kill"), [])


class MySqlStress(Stress, unittest.TestCase):
    kind = "mysql"


class MariaDbStress(Stress, unittest.TestCase):
    kind, flags = "mariadb", POOL


if __name__ == "__main__":
    unittest.main()
