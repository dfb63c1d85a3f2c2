"""Statements that the guard must spare, and name truly; and the ways to blind it."""

import contextlib
import json
import os
import shlex
import signal
import unittest
from pathlib import Path

from prof.tally.guard.scenes import (XSession, connect, fill, hog, is_mariadb, is_sound, leave,
                                     lift, outcome, replicating, start)
from prof.tally.mysql.analysis.first_reports import galera
from support import paths, tally, wait_until
from support.runaways import INTERRUPTED, MIB, USER, guarding, prepare
from support.session import SqlError

ROOM = 40 * MIB
# They go on for long enough to be seen on a busy machine, and end once `release` is called.
UNTIL_RELEASED = "WHILE @@GLOBAL.max_error_count != 7 DO DO SLEEP(0.05); END WHILE;"
HOLD_50_MB = f"DECLARE v LONGBLOB DEFAULT REPEAT(REPEAT('x', 10000), 5000); {UNTIL_RELEASED}"
HOG, RUNAWAY = hog(200), hog(900)


def release(server):
    server.sql("SET GLOBAL max_error_count = 7")


def sessions(server, *words):
    return json.loads(tally("sessions", server.pid, "--json", *words).stdout)


def naming(session, words=""):
    return lambda event: event.get("id") == session.id and words in event["message"]


class Scene:
    flags = ()

    @classmethod
    def setUpClass(cls):
        cls.server = start(cls.kind, cls.flags, plugin_dir=paths.built("third_party_udf.so").parent)
        cls.server.start()
        cls.addClassCleanup(cls.server.close)
        cls.addClassCleanup(cls.server.kill)
        prepare(cls.server)

    def setUp(self):
        lift(self.server)

    def session(self):
        session = connect(self.server)
        self.addCleanup(session.close)
        return session

    def attempt(self, guard, sql, room=ROOM, session=None):
        """Returns the session, and the statement's error or 0."""
        session = session or self.session()
        leave(self.server, room)
        session.send(sql)
        return session, outcome(self.server, guard, session)

    def assert_spared(self, guard, sql, words, room=ROOM):
        session, error = self.attempt(guard, sql, room)
        self.assertEqual(error, 0, guard.lines)
        guard.wait_for("no_kill", naming(session, words))
        self.assertEqual(guard.events("kill"), [])

    def assert_ended(self, guard, sql, room=ROOM):
        session, error = self.attempt(guard, sql, room)
        self.assertIn(error, INTERRUPTED, guard.lines)
        return guard.wait_for("kill", naming(session))


class Harm(Scene):
    def test_an_index_build_is_never_ended(self):
        engine = "Aria" if is_mariadb(self.server) else "MyISAM"
        fill(self.server, "big", engine, 200000)
        self.server.sql("CREATE TABLE copied LIKE big; ALTER TABLE big DISABLE KEYS")
        with guarding(self.server, "--last-resort") as guard:
            for sql in ("/*!40000 ALTER TABLE big ENABLE KEYS */", "REPAIR TABLE big",
                        "INSERT INTO copied SELECT * FROM big"):
                self.assertEqual(self.attempt(guard, sql, 8 * MIB)[1], 0)
            if self.server.x_socket:
                with XSession(self.server) as session:
                    _, error = self.attempt(guard, "REPAIR TABLE big", 8 * MIB, session)
                    self.assertEqual(error, 0)
            self.assertTrue(is_sound(self.server, "big") and is_sound(self.server, "copied"))
            self.assert_spared(guard, f"INSERT INTO copied SELECT -1, {HOG}", "without its indexes")

    def test_a_transfer_is_cut_in_half_only_as_the_last_resort(self):
        self.server.sql("CREATE TABLE accounts (id INT PRIMARY KEY, balance INT);"
                        "INSERT INTO accounts VALUES (1, 100), (2, 100)")
        self.server.sql("CREATE PROCEDURE transfer() BEGIN"
                        " UPDATE accounts SET balance = balance - 50 WHERE id = 1;"
                        f" SELECT {HOG} INTO @x;"
                        " UPDATE accounts SET balance = balance + 50 WHERE id = 2; END")
        balances = "SELECT balance FROM accounts"
        with guarding(self.server) as guard:
            self.assert_spared(guard, "CALL transfer()", "stored program")
        with guarding(self.server, "--last-resort", "--spare-writes") as guard:
            self.assert_spared(guard, "CALL transfer()", "--spare-writes")
            self.assert_spared(guard, f"INSERT INTO results SELECT {HOG}", "--spare-writes")
        self.assertEqual(self.server.sql(balances), [("0",), ("200",)])
        with guarding(self.server, "--last-resort") as guard:
            self.assertIn("last resort", self.assert_ended(guard, "CALL transfer()")["message"])
        self.assertEqual(self.server.sql(balances), [("-50",), ("200",)])

    def test_the_proof_covers_the_rest_of_a_statement(self):
        self.server.sql("CREATE TABLE diary (n INT) ENGINE=MyISAM;"
                        "INSERT INTO diary VALUES (0), (1)")
        self.server.sql("CREATE FUNCTION note(n INT) RETURNS INT BEGIN"
                        " INSERT INTO diary VALUES (n); RETURN n; END")
        with guarding(self.server) as guard:
            self.assert_spared(guard, f"SELECT {HOG}, note(1)", "uses a stored function")
            self.assert_spared(guard, f"UPDATE diary SET n = 5 * IF(n, {HOG}, 1)", "half done")
        self.assertEqual(self.server.sql("SELECT * FROM diary"), [("5",)] * 3)

    def test_what_the_parser_knows_is_no_proof(self):
        self.server.sql("CREATE TABLE log (n INT) ENGINE=MyISAM; CREATE FUNCTION logged(n INT)"
                        " RETURNS INT BEGIN INSERT INTO log VALUES (n); RETURN SLEEP(0.1); END")
        self.server.sql("CREATE VIEW logging AS SELECT logged(n) AS n FROM numbers WHERE n < 10;"
                        f"GRANT FILE ON *.* TO {USER}@localhost")
        with guarding(self.server, "--session-cap", "16M") as guard:
            session = self.session()
            literal = "x" * 10 * MIB
            for column in "CONCAT(n, '{}')", "IF(n, '', '{}')":  # The second allocates no more.
                # A new connection loads the function, for which MariaDB makes a mapping.
                self.session().sql(f"SET @r = (SELECT SUM(LENGTH({column.format(literal)}))"
                                   " FROM logging)")
            session.sql(f"SELECT {hog(60)} INTO OUTFILE '{self.server.folder}/exported'")
            self.assertEqual(guard.events("kill"), [])
            numbers = ", ".join(map(str, range(60000)))
            self.assertRaises(SqlError, session.sql, f"SELECT {RUNAWAY}, RAND() IN ({numbers})")

    def test_on_mysql_only_the_last_statement_of_a_batch_is_ended(self):
        """MySQL never answers the rest of a batch if a KILL lands as a statement finishes."""
        with guarding(self.server, "--session-cap", "16M") as guard:
            session = self.session()
            if not is_mariadb(self.server):
                session.sql(f"BEGIN; SELECT {hog(60)} ; SELECT {hog(60)}; COMMIT")
                session.sql(f'PREPARE s FROM "SELECT {hog(60)}"; EXECUTE s; DEALLOCATE PREPARE s')
                self.assertEqual(guard.events("kill"), [])
                self.assertRaises(SqlError, session.sql,
                                  f'PREPARE s FROM "SELECT {RUNAWAY}"; EXECUTE s')
            self.assertRaises(SqlError, session.sql, f"DO 1; SELECT {RUNAWAY};")

    def test_an_export_is_known_after_light_runs_of_its_shape(self):
        self.server.sql(f"GRANT FILE ON *.* TO {USER}@localhost")
        session = self.session()
        session.sql("SET sort_buffer_size = 33554432, max_sort_length = 20000")
        with guarding(self.server, "--session-cap", "16M") as guard:
            for rows in 3, 1500:
                session.sql(f"SELECT n FROM numbers WHERE n + SLEEP(0.001) < {rows} ORDER BY"
                            f" CAST(n AS BINARY(20000)) INTO OUTFILE '{self.server.folder}/{rows}'")
                tally("statements", self.server.pid)  # The ledger learns that it has ended.
            self.assertEqual(guard.events("kill"), [])

    def test_a_late_kill_does_not_hit_the_repair_that_follows(self):
        """The client keeps each KILL until the runaway has ended by itself."""
        fill(self.server, "mended", "MyISAM", 40000)
        gate = self.server.folder / "gate"
        delay = ('while read -r line; do case $line in KILL*) until [ -e "$0" ]; do sleep 0.01;'
                 ' done;; esac; printf "%s\\n" "$line"; done')
        # setsid: it outlives the guard's attempt to replace it, as a client under sudo would.
        script = (f"exec 3<&0; setsid -w sh -c {shlex.quote(delay)} {gate} <&3 |"
                  f" {shlex.join(self.server.client_command())} -n -f")
        with guarding(self.server, client=["sh", "-c", script]) as guard:
            session = self.session()
            leave(self.server, ROOM)
            kills = self.server.sql("SHOW GLOBAL STATUS LIKE 'Com_kill'")
            session.send(f"SELECT {hog(120)}")
            guard.wait_for("failed", naming(session, "Got no answer to KILL"))
            lift(self.server)
            session.receive()
            # SLEEP gives 1 if it is interrupted.
            session.send("REPAIR TABLE mended; " * 3 + "SELECT SLEEP(0.5)")
            gate.touch()
            wait_until(lambda: self.server.sql("SHOW GLOBAL STATUS LIKE 'Com_kill'") != kills)
            self.assertEqual(session.receive(), [("0",)])
        self.assertTrue(is_sound(self.server, "mended"))

    def test_sessions_says_what_a_kill_risks(self):
        self.server.sql("CREATE TABLE plain (n INT) ENGINE=MyISAM; INSERT INTO plain VALUES (1)")
        held = ("(SELECT LENGTH(GROUP_CONCAT(REPEAT('x', 1000000), IF(n = 60, SLEEP(600), '')))"
                " FROM numbers WHERE n <= 60)")
        for sql, is_advised, risk in ((f"SELECT {held}", True, None),
                                      (f"UPDATE plain SET n = {held}", True, "half done"),
                                      (f"INSERT INTO plain SELECT {held}", False, "crashed")):
            with connect(self.server) as session:
                session.send(sql)
                wait_until(lambda: "User sleep" in str(self.server.sql("SHOW PROCESSLIST")))
                answer = sessions(self.server)
                self.assertEqual(answer["kill"], f"KILL QUERY {session.id}" if is_advised else None)
                self.assertEqual(bool(answer["kill_risk"]), bool(risk and is_advised), answer)
                self.assertIn(risk or "KILL QUERY", answer["verdict"])
                self.server.sql(f"KILL QUERY {session.id}")
                with contextlib.suppress(SqlError):
                    session.receive()

    def test_an_event_is_the_servers_own(self):
        self.server.sql("CREATE TABLE finished (size BIGINT)")
        with guarding(self.server, "--session-cap", "16M", "--last-resort") as guard:
            leave(self.server, ROOM // 2)
            self.server.sql("CREATE EVENT large ON SCHEDULE AT NOW() DO BEGIN"
                            f" {HOLD_50_MB} INSERT INTO finished VALUES (LENGTH(v)); END")
            guard.wait_for("no_kill", lambda event: "the server's own" in event["message"])
            release(self.server)
            wait_until(lambda: self.server.sql("SELECT * FROM finished"), "the event to finish")
            self.assertEqual(guard.events("kill"), [])


class Blindness(Scene):
    def test_no_text_hides_a_runaway(self):
        sleeper = self.session()
        sleeper.send("SELECT SLEEP(600), '😀', _binary'\udcff\udcfe'")
        with guarding(self.server) as guard:
            comment = "/* COMMIT */" if is_mariadb(self.server) else "/*M! COMMIT */"
            self.assert_ended(guard, f"{comment} SELECT {RUNAWAY}, '😀'")
        answer = sessions(self.server, "--", *self.server.client_command())
        self.assertTrue(any(row.get("state") for row in answer["sessions"]), answer)
        self.server.sql(f"KILL {sleeper.id}")

    def test_a_read_that_passes_the_least_cap_without_doubling_is_ended(self):
        """Both blocks come from one stack, and the first is too small for a file to be sought."""
        blocks = ", ".join(f"LENGTH(REPEAT('x', n + {mib * MIB}))" for mib in (7, 5))
        session = self.session()
        with guarding(self.server, "--session-cap", "8M") as guard:
            session.send(f"SELECT {blocks}, SLEEP(30) FROM numbers WHERE n < 2")
            self.assertIn(outcome(self.server, guard, session), INTERRUPTED, guard.lines)
            guard.wait_for("kill", naming(session, "past the cap"))

    def test_sampling_is_on_for_as_long_as_a_guard_runs(self):
        self.server.sql("CREATE FUNCTION other_disable RETURNS INTEGER SONAME 'third_party_udf.so'")
        self.addCleanup(tally, "set", self.server.pid, "prof.active", "true")
        for name in "prof.active", "prof.thread_active_init":  # As Percona Server does.
            tally("set", self.server.pid, name, "false")
        self.addCleanup(tally, "set", self.server.pid, "prof.thread_active_init", "true")
        with guarding(self.server) as guard:
            self.server.sql("SELECT other_disable()")
            self.assert_ended(guard, f"SELECT {RUNAWAY}")
        wait_until(lambda: tally("get", self.server.pid, "prof.active").stdout.strip() == "false")

    def test_a_stopped_client_is_replaced(self):
        with guarding(self.server) as guard:
            for number, ending in enumerate((signal.SIGSTOP, signal.SIGKILL), 1):
                children = Path(f"/proc/{guard.process.pid}/task").glob("*/children")
                for pid in " ".join(each.read_text() for each in children).split():
                    if "tally" not in Path(f"/proc/{pid}/comm").read_text():
                        os.kill(int(pid), ending)
                guard.wait_for("not_guarding", count=number)
                guard.wait_for("guarding", count=number + 1)
            self.assert_ended(guard, f"SELECT {RUNAWAY}")

    def test_a_steady_report_is_not_ended_for_a_procedure_that_loops(self):
        self.server.sql("CREATE PROCEDURE gather() BEGIN DECLARE n INT DEFAULT 0; WHILE n < 400 DO"
                        " SET @sql = CONCAT('SET @v', n, ' = REPEAT(\"x\", 400000)'), n = n + 1;"
                        " PREPARE s FROM @sql; EXECUTE s; DO SLEEP(0.01); END WHILE; END")
        report = self.session()
        self.addCleanup(self.server.sql, f"KILL {report.id}")
        report.send("SELECT LENGTH(GROUP_CONCAT(REPEAT('x', 1000000), IF(n = 104, SLEEP(600), '')))"
                    " FROM numbers WHERE n <= 104")
        wait_until(lambda: "User sleep" in str(self.server.sql("SHOW PROCESSLIST")))
        with guarding(self.server, "--last-resort") as guard:
            session = self.session()
            with self.assertRaises((SqlError, ConnectionError)):
                leave(self.server, ROOM)
                session.sql("CALL gather()")
            guard.wait_for("kill")
            self.assertEqual({kill["id"] for kill in guard.events("kill")}, {session.id})
        lift(self.server)
        with guarding(self.server) as guard:
            session = self.session()
            leave(self.server, ROOM)
            session.send("CALL gather()")
            guard.wait_for("no_kill", naming(session, "stored program"))
            self.assertEqual(guard.events("kill"), [])
            lift(self.server)
            session.receive()


class MySql(Harm, Blindness, unittest.TestCase):
    kind = "mysql"

    def test_the_helpers_of_an_index_build_are_its_own(self):
        fill(self.server, "wide", "InnoDB", 400000)
        with guarding(self.server) as guard:
            self.assert_ended(guard, "ALTER TABLE wide ADD INDEX a (c, id), ADD INDEX b (id, c)")
        self.assertTrue(is_sound(self.server, "wide"))
        self.assertEqual(len(self.server.sql("SHOW INDEX FROM wide")), 2)


class MariaDb(Harm, Blindness, unittest.TestCase):
    kind = "mariadb"

    def test_a_block_that_is_touched_slowly_is_growth(self):
        self.server.sql("CREATE TABLE cache (c BINARY(250), d BINARY(250)) ENGINE=MEMORY")
        sql = ("INSERT INTO cache SELECT a.n, IF(b.n % 500, '', SLEEP(0.01)) FROM numbers a,"
               " numbers b WHERE a.n < {}")
        with guarding(self.server) as guard:
            self.assert_spared(guard, sql.format(100), "half done")
        self.server.sql("TRUNCATE cache")
        with guarding(self.server, "--last-resort") as guard:
            self.assert_ended(guard, sql.format(900))
        self.server.sql("DROP TABLE cache")

    def test_it_needs_no_temporary_table(self):
        server = start(self.kind)
        (server.folder / "tmp").mkdir()
        server.flags.append(f"--tmpdir={server.folder}/tmp")
        with server:
            prepare(server)
            (server.folder / "tmp").rmdir()
            self.server = server
            with guarding(server) as guard:
                self.assert_ended(guard, f"SELECT {hog(900, 'derived')}")
            server.kill()


class Galera(Scene, unittest.TestCase):
    kind = "mariadb"

    @classmethod
    def setUpClass(cls):
        cls.flags = [*galera(), "--innodb-sort-buffer-size=64M"]
        super().setUpClass()

    def test_its_ddl_is_spared_and_a_read_is_ended(self):
        self.server.sql("CREATE TABLE one (n INT PRIMARY KEY);"
                        "INSERT INTO one SELECT seq FROM seq_1_to_400000")
        with guarding(self.server, "--last-resort") as guard:
            self.assert_spared(guard, "ALTER TABLE one ADD c CHAR(200) DEFAULT 'x', ADD INDEX (c),"
                               " FORCE", "Galera", 8 * MIB)
            self.assert_ended(guard, f"SELECT {RUNAWAY}")
            self.assertEqual(guard.events("failed"), [])


class Replicas:
    def test_replication_has_rows_and_is_never_ended(self):
        with replicating(self.kind) as pair:
            source, replica = pair.source, pair.replica
            if self.kind == "mysql":  # The applier then has a user like any other.
                replica.sql(f"STOP REPLICA; GRANT ALL ON *.* TO {USER}@localhost;"
                            "CHANGE REPLICATION SOURCE TO PRIVILEGE_CHECKS_USER ="
                            f" {USER}@localhost; START REPLICA")
            release(source)
            source.sql(f"CREATE FUNCTION large() RETURNS BIGINT BEGIN {HOLD_50_MB}"
                       " RETURN LENGTH(v); END")
            source.sql("INSERT INTO results VALUES (large()), (LENGTH(REPEAT('x', 9))); "
                       f"INSERT INTO results VALUES (LENGTH('{'x' * 20 * MIB}'))")
            wait_until(lambda: "User sleep" in str(replica.sql("SHOW PROCESSLIST")), "the replica")
            for server, command, least in (replica, "User sleep", 45), (source, "Binlog Dump", 0):
                thread, = (int(row[0]) for row in server.sql("SHOW PROCESSLIST")
                           if command in str(row))
                row, = (row for row in sessions(server)["sessions"] if row["id"] == thread)
                self.assertGreaterEqual(row["bytes"], least * MIB)
            self.assertIsNone(sessions(replica)["kill"])
            leave(replica, -4 * MIB)
            with guarding(replica, "--session-cap=16M", "--last-resort", "--close-idle") as guard:
                guard.wait_for("no_kill", lambda event: "replication" in event["message"])
                release(replica)
                pair.catch_up()
                self.assertEqual(guard.events("kill"), [])


class MySqlReplicas(Replicas, unittest.TestCase):
    kind = "mysql"


class MariaDbReplicas(Replicas, unittest.TestCase):
    kind = "mariadb"


if __name__ == "__main__":
    unittest.main()
