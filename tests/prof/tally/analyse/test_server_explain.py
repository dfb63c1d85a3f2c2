"""tally explain and tally doctor on real servers."""

import contextlib
import http.client
import json
import os
import re
import statistics
import tempfile
import unittest
from pathlib import Path

from prof.tally.analyse.amounts import MIB, doctor, explain, group
from support import KNOWN_SQL, Server, memory_status, paths, run, running, tally, wait_until

COUNTED = ("SELECT SUM(CURRENT_NUMBER_OF_BYTES_USED)"
           " FROM performance_schema.memory_summary_global_by_event_name")
SORT = "SELECT c FROM sbtest1 ORDER BY c LIMIT 1500, 1"
UNTRACKED_COLOUR = "#e08fb8"
# Tries at a figure that the server's own threads may disturb.
TRIES = 3


def unexplained(answer):
    return abs(answer["categories"]["unexplained"]) / answer["rss"]


class AnyServer:
    """The tests run in the order of their names, on one server."""

    @classmethod
    def setUpClass(cls):
        # As in production, the server gives up root, and with it its view of its page tables.
        user = "nobody" if os.geteuid() == 0 and cls.kind == "mariadb" else None
        cls.server = Server(cls.kind, options="lg_prof_sample:17", user=user,
                            flags=["--log-bin", "--server-id=1", "--innodb-ft-cache-size=80000000"])
        cls.addClassCleanup(cls.server.close)
        cls.pid = cls.server.start().pid

    def assert_explained(self, share):
        shares = [unexplained(explain(self.pid)) for _ in range(TRIES)]
        print(f"{self.kind} {self.id().rpartition('.')[2]}: {statistics.median(shares):.2%}")
        self.assertLess(statistics.median(shares), share, shares)

    def connect(self, count):
        sessions = [self.server.session() for _ in range(count)]
        for session in sessions:
            self.addCleanup(session.close)
        return sessions

    def checkup(self):
        return doctor(self.pid, *self.server.client_command())

    def test_1_at_start_up(self):
        self.assert_explained(0.01)

        def explain_while_steady():
            """The RSS of a fresh server falls in steps, as its pages of zeros are dropped."""
            before = memory_status(self.pid)["VmRSS"]
            answer = explain(self.pid)
            after = memory_status(self.pid)["VmRSS"]
            return abs(after - before) < 4 * MIB and (answer, after)

        answer, rss = wait_until(explain_while_steady, "RSS to hold still")
        self.assertEqual(answer["server"], self.name)
        self.assertAlmostEqual(answer["rss"], rss, delta=32 * MIB)
        pool = group(answer, "InnoDB buffer pool", "mmap")
        self.assertAlmostEqual(pool["requested"], 128 * MIB, delta=4 * MIB)
        self.assertLess(pool["resident"], pool["requested"] / 2)
        self.assertEqual(pool["variables"], "innodb_buffer_pool_size")

    def test_2_with_200_connections_and_after(self):
        self.server.sysbench_prepare(1, 2000)
        before = explain(self.pid)
        sessions = self.connect(200)
        for session in sessions:
            session.sql(SORT)
        self.assert_explained(0.01)
        answer = explain(self.pid)
        self.assertGreater(answer["threads"], 200)
        self.assertGreater(answer["categories"]["stacks"] - before["categories"]["stacks"],
                           200 * 8192)
        self.assertGreater(group(answer, "connections")["resident"], 200 * 16384)
        self.check_connected(answer)
        for session in sessions:
            session.close()
        wait_until(lambda: self.server.sql("SHOW STATUS LIKE 'Threads_connected'")[0][1] == "1",
                   "the connections to end")
        self.assert_explained(0.01)

    def check_connected(self, answer):
        self.assertNotIn("untracked", answer)
        self.assertEqual(tally("top", self.pid, "--untracked", check=False).returncode, 1)

    def test_3_under_load(self):
        with self.server.under_load(8):
            self.assert_explained(0.02)
            wait_until(lambda: any(each["name"] == "prepared statements"
                                   for each in explain(self.pid)["groups"]), "prepared statements")

    def test_4_doctor_measures_connections(self):
        for session in self.connect(20):
            session.sql("SET @filler = REPEAT('x', 4 * 1024 * 1024)")
        self.server.sql("SET GLOBAL max_connections = 22")
        self.addCleanup(self.server.sql, "SET GLOBAL max_connections = 1100")
        checkup = self.checkup()
        self.assertRegex(checkup["connections"], r"^ok: A usual one of the 2\d holds [348]\.\d MiB")
        self.assertRegex(checkup["peak"], r"^warning: At most 20\d .*max_connections=22")
        self.assertRegex(checkup["buffer_pool"], "^ok: It has 128 MiB")
        self.server.sql("SET GLOBAL max_connections = 100000")
        self.assertRegex(self.checkup()["connections"], r"^warning: .*Set max_connections=\d+")

    def test_5_doctor_keeps_a_password_to_itself(self):
        # For an unknown account, MySQL picks one of several errors at random.
        self.server.sql("CREATE USER guest@localhost IDENTIFIED BY 'another'")
        for flag, finding in ("-phunter2", "access was denied"), ("--pasword=hunter2", "answer"):
            result = tally("doctor", self.pid, "--", *self.server.client_command(), flag,
                           *(["-uguest"] if flag == "-phunter2" else []), check=False)
            self.assertIn(finding, result.stdout)
            self.assertNotIn("hunter2", result.stdout + result.stderr)
        self.assertIn("another server", doctor(os.getpid(), *self.server.client_command())
                      ["variables"])
        self.assertRegex(doctor(self.pid, *self.server.client_command(), "--table")["buffer_pool"],
                         "^ok: It has 128 MiB")

    def test_6_doctor_knows_of_percona_server(self):
        tally("set", self.pid, "prof.active", "false")
        self.addCleanup(tally, "set", self.pid, "prof.active", "true")
        self.assertIn("jemalloc_profiling=ON", doctor(self.pid)["profiling"])


class AnyMysql(AnyServer):
    name = "MySQL"

    def check_connected(self, answer):
        heap = [each for each in answer["groups"] if each["kind"] == "heap"]
        named = (sum(each["requested"] for each in heap if each["named"])
                 / answer["requested"]["heap_live"])
        counted = int(self.server.value(COUNTED))
        print(f"{self.kind}: {named:.2%} named, tracked is {answer['tracked'] / counted:.2%}")
        self.assertGreater(named, 0.95)
        self.assertAlmostEqual(answer["tracked"] / counted, 1, delta=0.05)

    def test_1_the_doublewrite_recovery_buffer_is_untracked(self):
        buffer = group(explain(self.pid), "doublewrite recovery buffer")
        self.assertGreater(buffer["untracked"], 0.95 * buffer["requested"])
        sites = json.loads(tally("top", self.pid, "--untracked", "--json").stdout)["sites"]
        self.assertIn("dblwr::recv::", sites[0]["function"])
        self.assertFalse([site for site in sites if "pfs_malloc" in site["stack"]])
        for picture in "flamegraph", "callgraph":
            # The legend has the colour once.
            drawn = tally("export", self.pid, "--format", picture).stdout
            self.assertGreater(drawn.count(UNTRACKED_COLOUR), 1)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "saved.tally")
            tally("export", self.pid, "--format", "recording", "-o", path)
            self.assertGreater(explain(path)["untracked"], 0.95 * buffer["requested"])

    def test_4_doctor_reads_the_index_and_the_accounting(self):
        checkup = self.checkup()
        self.assertRegex(checkup["hash_index"], "^note: .* is off, yet .* is allocated")
        self.assertRegex(checkup["perf_schema"], r"^ok: It counts \d+ MiB of the \d+ MiB")


class Mysql(AnyMysql, unittest.TestCase):
    kind = "mysql"

    def test_5_known_sql_lands_in_its_group(self):
        session, = self.connect(1)
        for case, name in (("memory_table", "MEMORY tables"),
                           ("key_cache", "key cache"), ("handlers", "table cache and partitions")):
            KNOWN_SQL[case].run(session)
            found = group(explain(self.pid), name)
            self.assertGreater(found["requested"] + 2 * found["error_bytes"], KNOWN_SQL[case].bytes)
        cache = group(explain(self.pid), "key cache")
        self.assertLess(cache["resident"], cache["requested"] / 3)

    def test_5_full_text_and_the_binary_log_have_their_groups(self):
        self.server.sql("SET GLOBAL binlog_cache_size = 16777216")
        session, = self.connect(1)
        session.sql("CREATE TABLE articles (body TEXT, FULLTEXT (body))")

        def add_words():
            """InnoDB may write the cache out at any time once a tenth of it is full."""
            session.sql("INSERT INTO articles SELECT CONCAT(c, '-', UUID_SHORT()) FROM sbtest1"
                        " LIMIT 1500")
            return group(explain(self.pid), "full-text")["requested"] > 2 * MIB

        wait_until(add_words, "2 MiB in the full-text cache")
        self.assertGreater(group(explain(self.pid), "binary log caches")["requested"], 16 * MIB)


class Mysql84(AnyMysql, unittest.TestCase):
    kind = "mysql84"


class Mariadb(AnyServer, unittest.TestCase):
    kind, name = "mariadb", "MariaDB"

    def test_4_the_groups_are_metrics(self):
        with running([paths.TALLY, "serve", self.pid, "--listen", "0"], preload=None) as serve:
            port = int(re.search(r":(\d+)/", serve.stdout.readline())[1])
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
                client.request("GET", "/metrics")
                text = client.getresponse().read().decode()
        run([paths.tool("promtool"), "check", "metrics"], preload=None, stdin=text)
        found = re.search(r'resident_bytes{group="InnoDB buffer pool",kind="mmap"} (\d+)', text)
        pool = group(explain(self.pid), "InnoDB buffer pool", "mmap")
        self.assertAlmostEqual(int(found[1]), pool["resident"], delta=4 * MIB)


class Launcher(unittest.TestCase):
    def test_doctor_names_the_line_for_the_real_launcher(self):
        with Server("mariadb", preload=None, safe=True) as server:
            checkup = doctor(server.pid, *server.client_command())
        self.assertRegex(checkup["library"], r"^problem: .*Add malloc-lib=.* under \[mysqld_safe\]")
        self.assertRegex(checkup["peak"], "^ok: ")


if __name__ == "__main__":
    unittest.main()
