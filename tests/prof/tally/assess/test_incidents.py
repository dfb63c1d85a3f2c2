"""Incidents on real servers, at a small scale. test_judgements.py has their invented twins."""

import json
import tempfile
import unittest

from prof.tally.analyse.amounts import MIB, doctor
from prof.lib.mysql.asking import recording_of
from support import Server, Session, memory_status, tally, wait_until

POOL = "InnoDB buffer pool"
FLAGS = ["--skip-log-bin", "--innodb-doublewrite=0", "--innodb-log-buffer-size=16M",
         "--innodb-flush-log-at-trx-commit=0", "--performance-schema=OFF"]


def check(source, name, *client):
    return next(each for each in doctor(source, *client).answer["checks"] if each["check"] == name)


def ask(*words):
    return json.loads(tally(*words, "--json").stdout)


class Incidents:
    sort_flags = ()

    def start(self, *flags):
        folder = self.enterContext(tempfile.TemporaryDirectory(prefix="tally-incident-"))
        self.server = self.enterContext(Server(
            self.kind, flags=[*FLAGS, *flags],
            options=f"history_interval_ms:100,record_dir:{folder},drop_zero_pages:false"))
        self.pid = self.server.pid
        self.server.sql("CREATE USER app@localhost; GRANT ALL ON test.* TO app@localhost")

    def connect(self):
        client = self.enterContext(Session(self.server.socket, user="app"))
        client.sql("USE test")
        return client

    def leave_room(self, mib):
        limit = memory_status(self.pid)["RssAnon"] + mib * MIB
        tally("set", self.pid, "tally.memory_limit", limit)
        return limit

    def wait_for_state(self, pattern, count):
        query = f"SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE STATE RLIKE '{pattern}'"
        wait_until(lambda: int(self.server.value(query)) == count, "the statements to wait")

    def test_a_pool_that_fills_to_the_limit_and_the_post_mortem(self):
        self.start("--innodb-buffer-pool-size=512M")
        writer = self.connect()
        writer.sql("CREATE TABLE filler (a LONGBLOB)")
        limit = self.leave_room(160)
        self.assertEqual(check(self.pid, "limit")["level"], "warning", "it can never fit")
        self.assertIn("Too few", check(self.pid, "connections",
                                       *self.server.client_command())["finding"])
        recording = recording_of(self.server)

        def is_recorded_near_the_limit():
            """Free memory goes back near the limit, and must be made up for."""
            while memory_status(self.pid)["RssAnon"] < 0.97 * limit:
                writer.sql("INSERT INTO filler VALUES (REPEAT('x', 1000000))")
            return doctor(recording).answer["use"] > 0.96 * limit

        wait_until(is_recorded_near_the_limit, "a point near the limit")
        self.assertEqual(check(recording, "limit")["cause"]["group"], POOL)
        self.assertRegex(tally("watch", self.pid, "--frames", 1).stdout,
                         rf"\n{POOL} +[12]\d\d MiB +\+\d")
        self.server.kill()

        ending = check(recording, "ending")
        self.assertEqual([ending["level"], ending["cause"]["kind"], ending["cause"]["group"]],
                         ["problem", "filling", POOL])
        self.assertIn("innodb_buffer_pool_size", ending["change"])
        pool = next(group for group in ask("explain", recording, "--since", "start")["groups"]
                    if group["name"] == POOL)
        self.assertGreater(pool["resident_change"], 100 * MIB)

    def test_a_herd_while_it_runs_and_once_it_is_over(self):
        self.start("--sort-buffer-size=32M", "--max-connections=60",
                   "--innodb-buffer-pool-size=16M", *self.sort_flags)
        self.server.sysbench_prepare(1, self.rows)
        herd = [self.connect() for _ in range(24)]
        self.leave_room(100)
        for client in herd:  # each keeps its sorted rows, since nobody reads them
            client.send("SELECT c, pad FROM sbtest1 ORDER BY c")
        self.wait_for_state("to (net|client)", len(herd))
        wait_until(lambda: {"kind": "crowd", "user": "app"}.items()
                   <= check(self.pid, "limit").get("cause", {}).items(), "the crowd to be named")
        self.assertEqual(len(doctor(self.pid).answer["kills"]), len(herd))

        for kill in doctor(self.pid).answer["kills"]:
            self.server.sql(f"KILL {kill.split()[-1]}")
        # What stays true is that such a herd would not fit if it came again.
        wait_until(lambda: {each["check"] for each in doctor(self.pid).answer["checks"]
                            if each["level"] in ("warning", "problem")} <= {"statements"},
                   "doctor to find the shortage over")
        self.assertEqual(check(self.pid, "connections", *self.server.client_command())["level"],
                         "note", "their size at rest says nothing")
        peak = check(self.pid, "past_peak")
        self.assertEqual([peak["level"], peak["cause"]["kind"]], ["note", "crowd"])


class MariaDb(Incidents, unittest.TestCase):
    kind, rows = "mariadb", 30000
    sort_flags = ["--character-set-server=latin1"]  # The longer keys of utf8mb4 go to the disk.

    def test_untouched_caches_and_clients_that_connect_are_no_alarm(self):
        with Server(self.kind, options="memory_limit:512M") as server:
            self.assertEqual(doctor(server.pid).status, 0)
            for _ in range(32):
                server.session().sql("SELECT 1")
            self.assertEqual(doctor(server.pid).status, 0)


class MySql(Incidents, unittest.TestCase):
    kind, rows = "mysql", 10000

    def test_a_kill_frees_what_is_resident_of_a_materialised_cte(self):
        self.start("--tmp-table-size=1G", "--temptable-max-ram=1G",
                   "--cte-max-recursion-depth=1000000")
        gate, client = self.connect(), self.connect()
        gate.sql("DO GET_LOCK('gate', 0)")
        client.send("WITH RECURSIVE c (n, s) AS (SELECT 1, REPEAT('x', 500) UNION ALL SELECT n + 1,"
                    " s FROM c WHERE n < 280000) SELECT MAX(s), GET_LOCK('gate', 300 + 0 * MAX(n))"
                    " FROM c")
        self.wait_for_state("User lock", 1)
        answer = ask("sessions", self.pid)
        tally("purge", self.pid)
        before = memory_status(self.pid)["RssAnon"]
        self.server.sql(answer["kill"])
        wait_until(lambda: not ask("sessions", self.pid)["kill"], "the statement to end")
        tally("purge", self.pid)
        freed = before - memory_status(self.pid)["RssAnon"]
        self.assertGreater(answer["sessions"][0]["bytes"], 1.3 * freed)
        self.assertAlmostEqual(answer["kill_frees_bytes"], freed, delta=0.1 * freed)


if __name__ == "__main__":
    unittest.main()
