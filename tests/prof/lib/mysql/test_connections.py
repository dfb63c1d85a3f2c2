"""`tally sessions` on real servers at the default sampling rate: the right connection is named, and
the KILL that it advises frees what it says."""

import contextlib
import tempfile
import unittest
from pathlib import Path

from prof.lib.mysql.asking import (MIB, POOL, Client, recording_of, row_of, sessions,
                                   wait_for_close, wait_for_sleep)
from support import Server, wait_until
from support.programs import tally
from support.session import SqlError

# The parser's items for a long list last as long as the statement, on every version.
RUNAWAY = ("SELECT SLEEP(170) FROM DUAL WHERE 'hunter2' <> '' AND CONNECTION_ID() NOT IN ("
           + ",".join(str(424242000 + n) for n in range(400000)) + ")")
RUNAWAY_SHAPE = "SELECT SLEEP(?) FROM DUAL WHERE ? <> ? AND CONNECTION_ID() NOT IN (?, ..."


class Connections:
    kind, flags = "", []

    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        cls.server = Server(cls.kind, flags=[*cls.flags, "--max-allowed-packet=64M"],
                            options=f"record_dir:{cls.folder},history_interval_ms:500,"
                                    "start_threads:true,prof_seed:1")
        cls.addClassCleanup(cls.server.close)
        cls.server.start()

    def setUp(self):
        self.clients = []

    def tearDown(self):
        for client in self.clients:
            client.close()
        if self.server.alive():
            for (sleeper,) in self.server.sql("SELECT ID FROM information_schema.PROCESSLIST "
                                              "WHERE STATE = 'User sleep'"):
                self.server.sql(f"KILL {sleeper}")
            wait_for_close(self.server, *self.clients)

    def connect(self, user="root"):
        self.clients.append(Client(self.server, user))
        return self.clients[-1]

    def assert_near(self, row, size):
        """The stated error holds 19 times in 20. Twice that fails once in 10,000."""
        self.assertLess(abs(row["bytes"] - size), 2 * row["error_bytes"] + 2 * MIB, row)

    def wait_for_end(self, *clients):
        """A server sends its reply before it ends the statement."""
        wait_until(lambda: not any(row_of(self.server.pid, client)["running"]
                                   for client in clients), "the statements to end")

    def live_bytes(self):
        return int(tally("get", self.server.pid, "stats.allocated").stdout)

    def test_a_memory_table_is_not_the_next_connections(self):
        filler = self.connect("etl")
        filler.sql("SET max_heap_table_size = 134217728;"
                   "CREATE TABLE m (a INT, b VARBINARY(2000)) ENGINE = MEMORY;"
                   "INSERT INTO m VALUES (1, 'x')" + "; INSERT INTO m SELECT * FROM m" * 15)
        self.addCleanup(self.server.sql, "DROP TABLE m")
        size = int(self.server.value("SELECT data_length FROM information_schema.tables "
                                     "WHERE table_name = 'm'"))
        answer = sessions(self.server.pid)
        self.assertIsNone(answer["kill"])
        self.assertGreater(answer["sessions"][0]["unknown_bytes"], size / 2)

        filler.close()
        wait_for_close(self.server, filler)
        newcomer = self.connect()
        newcomer.sql("SELECT 1")
        answer = sessions(self.server.pid)
        first = answer["sessions"][0]
        self.assertEqual((first["id"], first["open"], first["user"], first["group"]),
                         (filler.id, False, "etl", "MEMORY tables"))
        self.assert_near(first, size)
        self.assertLess(row_of(self.server.pid, newcomer).get("bytes", 0), 5 * MIB)
        self.assertIsNone(answer["kill"])
        self.assertRegex(tally("sessions", self.server.pid).stdout,
                         r"left .* behind, mostly MEMORY tables \(user etl\)")

    def test_two_users_and_a_change_of_user(self):
        ann, bob = self.connect("ann"), self.connect("bob")
        sizes = ann.hoard(90), bob.hoard(40)
        self.wait_for_end(ann, bob)
        rows = sessions(self.server.pid)["sessions"][:2]
        self.assertEqual([(row["id"], row["user"], row["running"]) for row in rows],
                         [(ann.id, "ann", False), (bob.id, "bob", False)])
        for row, size in zip(rows, sizes):
            self.assert_near(row, size)
        ann.change_user("bob")
        ann.hoard(20)
        users = sessions(self.server.pid, "--by", "user")["users"]
        self.assertEqual(users[0]["user"], "bob")
        self.assert_near(users[0], 60000000)

    def test_one_hog_among_a_hundred(self):
        crowd = [self.connect() for _ in range(99)]
        for client in crowd:
            client.sql("SET @small = REPEAT('x', 100000)")
        hog = self.connect("hog")
        size = hog.hoard(100)
        self.wait_for_end(hog)
        answer = sessions(self.server.pid, "--", *self.server.client_command())
        first = answer["sessions"][0]
        self.assertEqual([first[key] for key in ("id", "user", "group", "statement", "host")],
                         [hog.id, "hog", "user variables", "SET @? = REPEAT(?, ...)", "localhost"])
        self.assertIn("Sleep", first["state"])
        self.assert_near(first, size)
        self.assertLess(answer["median_bytes"], 2 * MIB)
        self.assertEqual(answer["kill"], f"KILL {hog.id}")
        self.assertIn(f"Connection {hog.id} (hog) holds", tally("explain", self.server.pid).stdout)
        refused = tally("sessions", self.server.pid, "--", "false", "-psecret", check=False)
        self.assertEqual(refused.returncode, 1)
        self.assertIn(f"KILL {hog.id};", refused.stdout)
        self.assertNotIn("secret", refused.stdout + refused.stderr)

        before = self.live_bytes()
        self.server.sql(answer["kill"])
        wait_until(lambda: self.live_bytes() < before - 0.9 * size, "the KILL to free it")

    def start_runaway(self):
        client = self.connect("report")
        client.send(RUNAWAY)
        wait_for_sleep(self.server, client)
        return client

    def test_running_statement(self):
        client = self.start_runaway()
        answer = sessions(self.server.pid)
        first = answer["sessions"][0]
        self.assertEqual((first["id"], first["running"], first["running_statement"]),
                         (client.id, True, RUNAWAY_SHAPE))
        self.assertEqual(answer["kill"], f"KILL QUERY {client.id}")
        before = self.live_bytes()
        self.server.sql(answer["kill"])
        with contextlib.suppress(SqlError):
            client.receive()
        wait_until(lambda: self.live_bytes() < before - 0.7 * answer["kill_frees_bytes"])
        wait_until(lambda: not row_of(self.server.pid, client)["running"])
        self.assertNotIn("QUERY", sessions(self.server.pid)["kill"] or "")

    def test_z_sigkill_which_comes_last(self):
        client = self.start_runaway()
        recording = recording_of(self.server)
        wait_until(lambda: row_of(recording, client).get("statement_bytes", 0) > 20 * MIB)
        self.server.kill()
        answer = sessions(recording)
        first = answer["sessions"][0]
        self.assertEqual([first[key] for key in ("id", "open", "user", "statement")],
                         [client.id, True, "report", RUNAWAY_SHAPE])
        self.assertIn("would have freed", answer["verdict"])
        self.assertNotRegex(recording.read_bytes(), b"hunter2|424242")


class MySql(Connections, unittest.TestCase):
    kind = "mysql"


class MySql84(Connections, unittest.TestCase):
    kind = "mysql84"


class MySql80(Connections, unittest.TestCase):
    kind = "mysql80"


class MySql57(Connections, unittest.TestCase):
    kind = "mysql57"


class MariaDb(Connections, unittest.TestCase):
    kind = "mariadb"


class MariaDbPool(Connections, unittest.TestCase):
    kind, flags = "mariadb", POOL


if __name__ == "__main__":
    unittest.main()
