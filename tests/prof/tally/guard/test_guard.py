"""`tally guard` and the warning in the error log, on real servers. A loaded machine can delay any
process, so nothing here asserts how high RSS went: `bench/run guard` does."""

import fcntl
import json
import os
import shlex
import subprocess
import unittest

from prof.tally.guard.scenes import STEADY
from support import Server, paths, running, tally, wait_until
from support.programs import memory_status
from support.runaways import MIB, USER, Runaway, guarding, leave_room, prepare, statement
from support.session import Session

ROOM = 160 * MIB


def connection(runaway):
    return lambda event: event.get("id") == runaway.id


class Cases:
    @classmethod
    def setUpClass(cls):
        cls.server = Server(cls.kind, flags=["--thread-stack=8M"], options=STEADY).start()
        cls.addClassCleanup(cls.server.close)
        prepare(cls.server)

    def setUp(self):
        tally("set", self.server.pid, "tally.memory_limit", 0)

    def leave(self, room):
        """Near a limit, free memory goes back at once, which would add to the room."""
        tally("purge", self.server.pid)
        self.limit = leave_room(self.server, room)

    def run_away(self, kind="temporary table", rate=100, **more):
        runaway = Runaway(self.server, statement(kind, rate, 4 * ROOM), **more)
        self.addCleanup(runaway.session.close)
        return runaway

    def stop(self, runaway):
        self.server.sql(f"KILL QUERY {runaway.id}")
        runaway.was_interrupted()

    def test_the_error_log_names_a_runaway_and_the_guard_stops_it(self):
        self.leave(ROOM)
        with guarding(self.server) as guard, self.server.session() as bystander:
            runaway = self.run_away("JSON" if self.kind == "mysql" else "GROUP_CONCAT")
            self.assertTrue(runaway.was_interrupted())
            kill = guard.wait_for("kill")
            self.assertEqual((kill["id"], kill["user"], kill["limit"]),
                             (runaway.id, USER, self.limit))
            self.assertRegex(kill["sql"], rf"^KILL QUERY {runaway.id}$" if self.kind == "mysql"
                             else r"^KILL SOFT QUERY ID \d+$")
            self.assertGreaterEqual(kill["rss"], 0.6 * self.limit)
            self.assertRegex(kill["statement"], r"^SELECT LENGTH\(.*\?")
            guard.wait_for("ended", connection(runaway))
            wait_until(lambda: memory_status(self.server.pid)["VmRSS"] < self.limit - ROOM / 2)
            self.assertEqual(len(guard.events("kill")), 1)
            bystander.ping()
        wait_until(lambda: f"Connection {runaway.id} ({USER}) holds" in self.server.log())

    def test_two_at_once_through_a_wrapper_that_prints_tables(self):
        self.leave(ROOM)
        script = f"exec {shlex.join(self.server.client_command())} --table -v"
        with guarding(self.server, "--last-resort", client=["sh", "-c", script]) as guard:
            both = [self.run_away(), self.run_away("procedure")]
            self.assertEqual([runaway.was_interrupted() for runaway in both], [True, True])
            guard.wait_for("kill", count=2)

    def test_a_dry_run_and_an_exempt_user_kill_nothing(self):
        self.leave(ROOM // 2)
        with guarding(self.server, "--dry-run") as dry, \
                guarding(self.server, "--exempt", f"etl,'{USER}'@'localhost'") as exempting:
            runaway = Runaway(self.server, statement("temporary table", 100, ROOM))
            self.assertFalse(runaway.was_interrupted())
            dry.wait_for("would_kill", connection(runaway))
            self.assertIn("exempt", exempting.wait_for("no_kill")["message"])
            self.assertEqual(len(dry.events("would_kill", "kill") + exempting.events("kill")), 1)

    def test_an_idle_connection_is_closed_only_on_request(self):
        with Session(self.server.socket, USER) as idle:
            for number in range(100):
                idle.sql(f"SET @v{number} = REPEAT('x', 1000000)")
            self.leave(MIB)
            with guarding(self.server) as guard:
                self.assertIn("--close-idle", guard.wait_for("no_kill")["message"])
                idle.ping()
            with guarding(self.server, "--close-idle") as guard:
                self.assertRegex(guard.wait_for("kill")["sql"], r"^KILL CONNECTION \d+$")
                guard.wait_for("ended")
                self.assertRaises(Exception, idle.ping)

    def test_a_server_that_is_too_large_loses_no_statement(self):
        sleeper = Runaway(self.server, "SELECT SLEEP(600)")
        self.leave(-memory_status(self.server.pid)["VmRSS"] // 2)
        with guarding(self.server) as guard:
            self.assertIn("buffer pool", guard.wait_for("no_kill")["message"])
            self.assertEqual(guard.events("kill"), [])
        self.stop(sleeper)

    def test_the_cap_holds_far_from_the_limit(self):
        with guarding(self.server, "--session-cap", "64M") as guard:
            self.assertTrue(self.run_away("write").was_interrupted())
            self.assertIn("past the cap of 64.0 MiB", guard.wait_for("kill")["message"])
        self.assertEqual(self.server.value("SELECT COUNT(*) FROM results"), "0")

    def test_it_needs_one_privilege_and_shows_no_password(self):
        self.server.sql("CREATE USER guard@localhost IDENTIFIED BY 'hunter2'")
        client = [*self.server.client_command(), "-uguard", "-phunter2"]
        to_kill = "CONNECTION_ADMIN" if self.kind == "mysql" else "CONNECTION ADMIN"
        for words, grant, complaint in (([*client, "-phunter22"], "USAGE", "access was denied"),
                                        (client, to_kill, "privilege to end")):
            result = tally("guard", self.server.pid, "--", *words, check=False)
            self.assertEqual(result.returncode, 1)
            self.assertIn(complaint, result.stderr)
            self.assertNotIn("hunter2", result.stdout + result.stderr)
            self.server.sql(f"GRANT {grant} ON *.* TO guard@localhost")
        with guarding(self.server, "--session-cap", "32M", client=client) as guard:
            self.assertTrue(self.run_away().was_interrupted())
            self.assertNotIn("hunter2", "".join(guard.lines))


class MySql(Cases, unittest.TestCase):
    kind = "mysql"

    def test_a_refused_kill_is_logged_as_such(self):
        """Only an account with SYSTEM_USER may end a statement of root's."""
        self.server.sql("CREATE USER weak@localhost;"
                        "GRANT CONNECTION_ADMIN ON *.* TO weak@localhost")
        client = [*self.server.client_command(), "-uweak"]
        with guarding(self.server, "--session-cap", "32M", client=client) as guard:
            runaway = self.run_away(user="root")
            self.assertRegex(guard.wait_for("failed", connection(runaway))["message"],
                             "^The server refused KILL QUERY .* error 1095")
            self.assertFalse(runaway.was_interrupted())


class MariaDb(Cases, unittest.TestCase):
    kind = "mariadb"

    def test_it_refuses_another_server_and_follows_its_own(self):
        with Server(self.kind) as other:
            result = tally("guard", other.pid, "--", *self.server.client_command(), check=False)
            self.assertEqual(result.returncode, 1)
            self.assertIn("reaches another server", result.stderr)

            prepare(other)
            with guarding(other, "--session-cap", "32M") as guard:
                other.sql(wait_until(lambda: other.value(
                    "SELECT CONCAT('KILL ', MIN(ID)) FROM information_schema.PROCESSLIST"
                    " WHERE COMMAND = 'Sleep'")))
                guard.wait_for("guarding", count=2)
                other.kill()
                other.start()
                guard.wait_for("guarding", lambda event: event["pid"] == other.pid)
                other.sql(f"SET GLOBAL max_allowed_packet = {ROOM}")
                runaway = Runaway(other, statement("DISTINCT", 50, 4 * ROOM))
                self.assertTrue(runaway.was_interrupted(), guard.lines)

    def hold(self, mib):
        """A statement that has so much resident, and waits."""
        holder = Runaway(self.server, "SELECT LENGTH(GROUP_CONCAT(REPEAT(@padding, 66),"
                         f" IF(n = {mib}, SLEEP(600), ''))) FROM numbers")
        self.addCleanup(holder.session.close)
        self.wait_for_sleep(holder)
        return holder

    def wait_for_sleep(self, runaway):
        wait_until(lambda: self.server.sql("SELECT 1 FROM information_schema.PROCESSLIST WHERE"
                                           f" ID = {runaway.id} AND STATE = 'User sleep'"))

    def test_an_untouched_sort_buffer_is_passed_over(self):
        sort = self.run_away("sort", rate=0.01)
        self.wait_for_sleep(sort)
        holder = self.hold(60)
        self.leave(-4 * MIB)
        with guarding(self.server) as guard:
            self.assertEqual(guard.wait_for("kill")["id"], holder.id)
        self.stop(sort)

    def test_a_lost_kill_is_repeated(self):
        client = shlex.join(self.server.client_command())
        script = f"sed -u '0,/KILL SOFT QUERY ID/s//DO/' | {client} -n"
        with guarding(self.server, "--session-cap", "32M", client=["sh", "-c", script]) as guard:
            self.assertTrue(self.run_away(rate=40).was_interrupted())
            guard.wait_for("ended")
            self.assertEqual(len(guard.events("kill")), 1)

    def test_under_a_thread_pool(self):
        flags = ["--thread-handling=pool-of-threads", "--thread-pool-size=1"]
        with Server(self.kind, flags=flags) as pooled:
            prepare(pooled)
            with guarding(pooled, "--session-cap", "32M") as guard, pooled.session() as bystander:
                runaway = Runaway(pooled, statement("temporary table", 50, 4 * ROOM))
                self.assertTrue(runaway.was_interrupted())
                kill = guard.wait_for("kill")
                self.assertEqual((kill["id"], kill["user"]), (runaway.id, USER))
                bystander.ping()

    def test_a_long_line_does_not_wait_for_a_full_pipe(self):
        reader, writer = os.pipe()
        fcntl.fcntl(writer, 1031, 2 * 4096)  # F_SETPIPE_SZ: a page for "guarding", and one more
        command = [paths.TALLY, "guard", str(self.server.pid), "--json", "--session-cap", "32M",
                   "--", *self.server.client_command()]
        with subprocess.Popen(command, stdout=writer) as guard, open(reader) as log:
            os.close(writer)
            try:
                # JSON takes six bytes for each "<".
                columns = f", 1 AS `{'<' * 60}`" * 7
                sql = statement("temporary table", 50, 4 * ROOM).replace(
                    "COUNT(*)", f"COUNT(*){columns}")
                for _ in range(2):
                    self.assertTrue(Runaway(self.server, sql).was_interrupted())
                _, line = log.readline(), log.readline()
                self.assertGreater(len(line), 4096)
                self.assertEqual(json.loads(line)["event"], "kill")
            finally:
                guard.kill()

    def test_the_log_as_text_and_the_end_by_a_signal(self):
        command = [paths.TALLY, "guard", self.server.pid, "--", *self.server.client_command()]
        with running(command, preload=None) as guard:
            self.assertRegex(guard.stdout.readline(), r"^[\d :-]{19} Guarding mariadbd \(pid \d+\)")
            guard.terminate()
            self.assertEqual(guard.wait(), 0)
        for arguments in ([], ["--session-cap", "lots", "--", "mysql"]):
            self.assertEqual(tally("guard", self.server.pid, *arguments, check=False).returncode, 2)


if __name__ == "__main__":
    unittest.main()
