"""`tally doctor` looks ahead: growth, the past peak, leaks, sessions and the largest safe pool."""

import json
import re
import threading
import unittest

from prof.lib.history.subject import wait_for_points
from prof.tally.analyse.amounts import MIB, AmountsTest, doctor, explain, group
from support import Server, memory_status, paths, run, tally, thread_names, wait_until

GIB = 1 << 30


def finding(pid, check, pattern, *client):
    """Asks until the check's line matches."""
    checkup = None

    def matches():
        nonlocal checkup
        checkup = doctor(pid, *client)
        return re.search(pattern, checkup[check])

    try:
        wait_until(matches, timeout=90, interval=0.2)
    except TimeoutError:
        raise AssertionError(f"{pattern!r} is not in {checkup[check]!r}") from None
    return checkup


class Program(AmountsTest):
    def keep_filling(self, size, pause):
        """Goes on until the test ends, or 600 MiB are filled."""
        done = threading.Event()

        def fill():
            for _ in range(600 * MIB // size):
                self.do("fill", 1, size)
                if done.wait(pause):
                    return

        thread = threading.Thread(target=fill)
        thread.start()
        self.stack.callback(thread.join)
        self.stack.callback(done.set)

    def test_a_climb_is_named_long_before_the_limit(self):
        self.start("memory_limit:900M")
        self.keep_filling(5 * MIB, 0.1)
        checkup = finding(self.pid, "growth", r"^(warning|problem): .* MiB a second: .* left")
        self.assertEqual(checkup.status, 3)
        self.assertRegex(checkup["limit"], "^ok: ")
        self.assertAlmostEqual(checkup.answer["seconds_left"] * checkup.answer["bytes_per_second"],
                               checkup.answer["headroom"], delta=MIB)

    def test_a_peak_that_has_passed(self):
        self.start("memory_limit:300M,dirty_decay_ms:0,history_interval_ms:100")
        self.do("map", 100 * MIB, 100 * MIB)
        wait_for_points(self.pid, 2)  # the foot of the climb
        finding(self.pid, "past_peak", "^ok: ")
        self.do("fill", 140, MIB)
        finding(self.pid, "past_peak", r"^ok: .*peaked at 2[34]\d MiB")
        self.do("drop", 1, 1)
        checkup = finding(self.pid, "past_peak", r"^note: .*peaked at 2[34]\d MiB.*fill_blocks")
        self.assertRegex(checkup["limit"], "^ok: ")
        self.assertEqual(checkup.status, 0)

    def test_a_steady_process_near_its_limit_is_well(self):
        self.start("memory_limit:120M,history_interval_ms:20")
        self.do("fill", 96, MIB)
        finding(self.pid, "leaks", "^ok: Nothing")
        self.assertEqual(finding(self.pid, "growth", "^ok: ")["past_peak"][:3], "ok:")

    def test_a_leak(self):
        self.start("memory_limit:8G,history_interval_ms:20,lg_prof_sample:14")
        self.keep_filling(MIB // 16, 0.01)
        finding(self.pid, "leaks", "^warning: Leak suspect: fill_blocks .*reaches memory_limit in")

    def test_a_mapped_file_is_no_threat(self):
        self.start("memory_limit:1G")
        self.do("sparse", 30 * GIB)
        self.assertEqual(group(explain(self.pid), "map_sparse_file", "mmap")["requested"], 30 * GIB)
        self.assertRegex(doctor(self.pid)["limit"], r"^ok: .* is left\. $")

    def test_plain_words_at_the_limit_and_at_the_end(self):
        self.start("memory_limit:32M")
        self.do("fill", 40, MIB)
        self.assertRegex(doctor(self.pid)["limit"], "^problem: .*Nothing is left")
        self.process.kill()
        wait_until(lambda: "VmRSS" not in memory_status(self.pid)
                   and len(thread_names(self.pid)) == 1, "the process to end")
        result = tally("doctor", self.pid, check=False)
        self.assertNotEqual(result.returncode, 0)
        self.assertRegex(result.stdout + result.stderr, "has ended|no such process")
        self.assertNotIn("0 B", result.stdout)


class AnyServer:
    def test_a_few_large_sessions_are_no_reason_to_lower_max_connections(self):
        flags = ["--max-connections=500"]
        with Server(self.kind, options="memory_limit:2G", flags=flags) as server:
            sessions = [server.session() for _ in range(100)]
            ids = [session.value("SELECT CONNECTION_ID()") for session in sessions[:5]]
            for session in sessions[:5]:
                session.sql(";".join(f"SET @v{n} = REPEAT('x', 4000000)" for n in range(15)))
            checkup = doctor(server.pid, *server.client_command())
        self.assertRegex(checkup["connections"], r"^ok: A usual one of the 10\d holds [\d.]+ KiB")
        self.assertCountEqual(checkup.answer["kills"], [f"KILL {number}" for number in ids])

    def play(self, server):
        """Sessions take 120 MiB and leave. Returns the most that counted against the limit."""
        sessions = [server.session() for _ in range(4)]
        for session in sessions:
            session.sql(";".join(f"SET @v{n} = REPEAT('x', 1000000)" for n in range(30)))
        used = memory_status(server.pid)["RssAnon"]
        wait_for_points(server.pid, 3)  # the advice rests on what the history has seen
        for session in sessions:
            session.close()
        return used

    @staticmethod
    def fill_the_pool(server, size):
        server.sql("CREATE TABLE filler (a LONGBLOB)")
        for _ in range(size // (16 * MIB) + 2):
            server.sql("INSERT INTO filler VALUES " + ", ".join(["(REPEAT('x', 4194304))"] * 4))

    def test_the_advised_pool_fits_under_the_same_load(self):
        options = f"memory_limit:{self.limit},history_interval_ms:100"
        flags = ["--skip-log-bin", "--innodb-doublewrite=0", "--innodb-log-buffer-size=16M",
                 "--innodb-buffer-pool-chunk-size=16M", "--key-buffer-size=1M",
                 "--loose-aria-pagecache-buffer-size=1M", "--performance-schema=OFF"]
        with Server(self.kind, options=options, flags=flags) as server:
            idle = doctor(server.pid, *server.client_command()).answer["safe_buffer_pool_size"]
            self.play(server)
            checkup = doctor(server.pid, *server.client_command())
            advised = checkup.answer["safe_buffer_pool_size"]
            self.assertRegex(checkup["capacity"], rf"^ok: .* a pool of {advised // MIB} MiB")
            self.assertAlmostEqual(idle - advised, 96 * MIB, delta=40 * MIB)
            self.assertAlmostEqual(doctor(server.pid).answer["safe_buffer_pool_size"], advised,
                                   delta=16 * MIB)
            if self.kind == "mysql":  # under 1 GiB it has one instance, however many it has now
                rows = (f"pid_file\t{server.value('SELECT @@pid_file')}\nmax_connections\t10\n"
                        f"innodb_buffer_pool_size\t{128 * MIB}\ninnodb_buffer_pool_instances\t64\n"
                        f"innodb_buffer_pool_chunk_size\t{16 * MIB}\n")
                split = doctor(server.pid, "printf", "%s", rows).answer["safe_buffer_pool_size"]
                self.assertAlmostEqual(split, advised, delta=32 * MIB)
                # A pool of 16M has shrunk the chunk, which is 128M again at the next start.
                rows = rows.replace(f"\t{128 * MIB}", f"\t{16 * MIB}").replace("\t64\n", "\t1\n")
                shrunk = doctor(server.pid, "printf", "%s", rows).answer["safe_buffer_pool_size"]
                self.assertEqual((shrunk % (128 * MIB), shrunk > 0), (0, True))
            plan = tally("fit", server.pid, "--json", "--", *server.client_command(), check=False)
            tally("set", server.pid, "tally.memory_limit", json.loads(plan.stdout)["present_peak"])
            self.assertRegex(doctor(server.pid, *server.client_command())["capacity"],
                             "^(note|warning): .*Set innodb_buffer_pool_size=")
        with Server(self.kind, options=options,
                    flags=[*flags, f"--innodb-buffer-pool-size={advised}"]) as server:
            self.assertEqual(int(server.value("SELECT @@innodb_buffer_pool_size")), advised)
            self.fill_the_pool(server, advised)
            pool = group(explain(server.pid), "InnoDB buffer pool", "mmap")
            self.assertGreater(pool["resident"], 0.9 * advised)
            run([paths.TALLY, "purge", server.pid], preload=None)
            share = self.play(server) / self.limit
        print(f"{self.kind}: advised {advised // MIB} MiB; the replay used {share:.0%}")
        self.assertTrue(0.7 < share < 0.89, share)


class MySql(AnyServer, unittest.TestCase):
    kind, limit = "mysql", 800 * MIB


class MariaDb(AnyServer, unittest.TestCase):
    kind, limit = "mariadb", 600 * MIB


if __name__ == "__main__":
    unittest.main()
