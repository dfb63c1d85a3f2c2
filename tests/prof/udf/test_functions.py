"""The SQL functions on real servers, installed by the script that we ship."""

import json
import re
import shutil
import tempfile
import time
import unittest
from pathlib import Path

from support import KNOWN_SQL, Server, Session, SqlError, paths, run, tally, wait_until

SCRIPTS = paths.SOURCE / "prof/udf"
CALLS = ["jeprof_dump()", "jeprof_enable()", "jeprof_disable()", "jeprof_prof_status()",
         "jeprof_active_status()", "tally_stats()", "tally_purge()", "tally_dump()",
         "tally_summary()", "tally_session_bytes(1)", "tally_get('version')"]
CANNOT_INITIALIZE = 1123
MIB = 1 << 20


class ServerCase(unittest.TestCase):
    kind = "mariadb"
    options = ""
    preload = paths.LIBRARY

    @classmethod
    def setUpClass(cls):
        folder = Path(tempfile.mkdtemp(prefix="tally-sql-"))
        cls.addClassCleanup(shutil.rmtree, folder)
        shutil.copy(paths.UDF, folder)
        shutil.copy(paths.built("third_party_udf.so"), folder)
        cls.dumps = folder / "dumps"
        cls.dumps.mkdir()
        cls.server = Server(cls.kind, plugin_dir=folder, preload=cls.preload,
                            options=f"prof_prefix:{cls.dumps}/sql,{cls.options}")
        cls.addClassCleanup(cls.server.close)
        cls.server.start()
        cls.run_script("install.sql")
        cls.session = cls.server.session()

    @classmethod
    def run_script(cls, name):
        run(cls.server.client_command(), preload=None, stdin=(SCRIPTS / name).read_text())

    def select(self, expression):
        return self.session.value(f"SELECT {expression}")

    def refusal(self, expression):
        with self.assertRaises(SqlError) as caught:
            self.select(expression)
        self.assertEqual(caught.exception.code, CANNOT_INITIALIZE)
        return str(caught.exception)

    def new_dump(self, call):
        """The value of `call`, and the one file that it wrote."""
        before = set(self.dumps.iterdir())
        value = self.select(call)
        (path,) = set(self.dumps.iterdir()) - before
        self.assertRegex(path.name, rf"^sql\.{self.server.pid}\.\d+\.m\d+\.heap$")
        self.assertTrue(path.read_text().startswith("heap_v2/"))
        return value, path


class OnTheLibrary:
    options = "lg_prof_sample:12,prof_seed:1,dirty_decay_ms:-1"

    def test_scripts_can_be_repeated_and_undone(self):
        count = "(SELECT COUNT(*) FROM mysql.func WHERE dl = 'tally_udf.so')"
        self.run_script("uninstall.sql")
        self.assertEqual(self.select(count), "0")
        self.run_script("install.sql")
        self.run_script("install.sql")
        self.assertEqual(self.select(count), str(len(CALLS)))

    def test_sampling_switches(self):
        self.assertEqual(self.select("jeprof_prof_status()"), "1")
        self.assertEqual(self.select("jeprof_active_status()"), "1")
        self.assertEqual(self.select("jeprof_disable()"), "0")
        self.assertEqual(self.select("jeprof_active_status()"), "0")
        self.assertEqual(self.select("jeprof_prof_status()"), "1")
        self.assertEqual(self.select("jeprof_enable()"), "0")
        self.assertEqual(self.select("jeprof_active_status()"), "1")
        self.assertEqual(re.findall(r"sampling was switched (\w+) from SQL", self.server.log()),
                         ["off", "on"])
        self.select("BENCHMARK(2000, jeprof_disable() + jeprof_enable())")
        self.assertLess(self.server.log().count("sampling was switched"), 25)

    def test_session_bytes_join_with_the_process_list(self):
        with self.server.session() as hog:
            hog.sql("; ".join(f"SET @v{n} = REPEAT('x', {MIB})" for n in range(24)))
            rows = self.session.sql("SELECT id, tally_session_bytes(id) AS bytes FROM"
                                    " information_schema.processlist WHERE id <> CONNECTION_ID()"
                                    " ORDER BY bytes DESC")
            self.assertEqual(rows[0][0], hog.value("SELECT CONNECTION_ID()"))
            self.assertAlmostEqual(int(rows[0][1]), 25 * MIB, delta=2 * MIB)
            by_text = self.select(f"tally_session_bytes('{rows[0][0]}')")
            self.assertAlmostEqual(int(by_text), int(rows[0][1]), delta=MIB)
        self.assertEqual(self.session.sql("SELECT tally_session_bytes(987654321),"
                                          " tally_session_bytes(NULL)"), [("0", None)])
        self.assertIn(self.select("tally_session_bytes(-1)"), ("0", None))
        self.assertIn("one connection id", self.refusal("tally_session_bytes()"))

    def test_the_summary_is_numbers_that_agree_with_explain(self):
        def summary():
            return json.loads(self.select("tally_summary()"))

        def agrees():
            explained = json.loads(tally("explain", self.server.pid, "--json").stdout)
            ours = summary()
            self.assertEqual(ours["categories"].keys(), explained["categories"].keys())
            pairs = [(ours["rss"], explained["rss"]),
                     *zip(ours["categories"].values(), explained["categories"].values())]
            return all(a is not None and abs(a - b) < ours["rss"] / 25 for a, b in pairs)

        wait_until(agrees, "the history to catch up")
        answer = summary()
        self.assertLessEqual(answer["rss"], answer["peak_rss"])
        self.assertLess(answer["limit_used"], answer["limit"])
        for number in (*answer.pop("categories").values(), *answer.values()):
            self.assertIsInstance(number, int)

    def test_a_loop_measures_nothing_again(self):
        def reads():
            counters = Path(f"/proc/{self.server.pid}/io").read_text()
            return int(re.search(r"syscr: (\d+)", counters)[1])

        before = reads()
        self.select("BENCHMARK(50000, CONCAT(tally_summary(), tally_session_bytes(9)))")
        self.assertLess(reads() - before, 5000)

    def test_each_call_writes_one_dump(self):
        self.assertEqual(self.new_dump("jeprof_dump()")[0], "0")
        name, path = self.new_dump("tally_dump()")
        self.assertEqual(name, str(path))

    def test_arguments_are_refused(self):
        for call in CALLS[:-2]:
            self.assertIn("takes no argument", self.refusal(call.replace("()", "('/tmp/x')")))
        for call in ("tally_get()", "tally_get(7)", "tally_get('a', 'b')"):
            self.assertIn("takes one name", self.refusal(call))

    def test_get_reads_options_and_fresh_statistics(self):
        self.assertIn("tallymalloc", self.select("tally_get('version')"))
        self.assertEqual(self.select("tally_get('opt.lg_prof_sample')"), "12")
        self.assertEqual(self.select("tally_get('opt.prof')"), "true")
        self.assertEqual(self.select("tally_get('opt.record_dir')"), "")
        before = int(self.select("tally_get('stats.allocated')"))
        with self.server.session() as other:
            other.sql("; ".join(f"SET @v{n} = REPEAT('x', {MIB})" for n in range(32)))
            grown = int(self.select("tally_get('stats.allocated')")) - before
        self.assertGreater(grown, 30 * MIB)

    def test_get_refuses_all_that_acts(self):
        before = set(self.dumps.iterdir())
        for name in ("prof.dump", "tally.prof.dump", "tally.purge.now", "arena.0.purge",
                     "prof.reset", "thread.tcache.flush", "arenas.create"):
            self.assertIn("only statistics and options", self.refusal(f"tally_get('{name}')"))
        self.assertEqual(set(self.dumps.iterdir()), before)
        self.assertIn("nearest is stats.allocated", self.refusal("tally_get('stats.alocated')"))
        self.assertIn("not a name", self.refusal("tally_get(REPEAT('x', 100000))"))
        self.assertIn("not a name", self.refusal(r"tally_get('version\0x')"))

    def test_get_gives_null_for_a_bad_name_in_a_row(self):
        self.session.sql("CREATE TEMPORARY TABLE asked (id INT PRIMARY KEY, name VARCHAR(40));"
                         "INSERT INTO asked VALUES (1, 'nothing'), (2, NULL), (3, 'prof.dump'),"
                         " (4, 'opt.lg_prof_sample')")
        rows = self.session.sql("SELECT tally_get(name) FROM asked ORDER BY id")
        self.assertEqual(rows, [(None,), (None,), (None,), ("12",)])

    def test_stats_are_json_to_the_server_too(self):
        heap = json.loads(self.select("tally_stats()"))["tally"]["heap"]
        self.assertGreater(heap["live"], 10 * MIB)
        live = self.select("JSON_EXTRACT(tally_stats(), '$.tally.heap.live')")
        self.assertGreater(int(live), 10 * MIB)
        self.session.sql("CREATE TEMPORARY TABLE kept AS SELECT tally_stats() AS stats")
        self.assertIn("jemalloc", json.loads(self.select("stats FROM kept")))

    def test_purge_acts_at_most_once_a_second(self):
        def purge_after_work():
            self.session.sql(f"SET @big = REPEAT('x', {2 * MIB}); SET @big = NULL")
            return int(self.select("tally_purge()"))

        start = time.monotonic()
        self.assertGreater(wait_until(purge_after_work, "a purge"), MIB)
        later = sum(purge_after_work() > 0 for _ in range(20))
        self.assertLessEqual(later, time.monotonic() - start)
        wait_until(purge_after_work, "the next purge")

    def test_a_user_without_privileges_can_call(self):
        self.session.sql("CREATE USER nobody@localhost")
        with Session(self.server.socket, "nobody") as session:
            self.assertEqual(session.value("SELECT jeprof_prof_status()"), "1")

    def test_third_party_function_reaches_mallctl(self):
        self.session.sql("CREATE FUNCTION other_dump RETURNS INTEGER SONAME 'third_party_udf.so'")
        self.assertEqual(self.new_dump("other_dump()")[0], "0")


class MySql(OnTheLibrary, ServerCase):
    kind = "mysql"

    def test_jeprof_base_names_what_grew(self):
        known = KNOWN_SQL["memory_table"]
        _, first = self.new_dump("jeprof_dump()")
        known.run(self.session)
        _, second = self.new_dump("jeprof_dump()")
        report = run([paths.tool("jeprof"), "--text", "--show_bytes", f"--base={first}",
                      self.server.binary, second], preload=None).stdout
        total = int(re.search(r"Total: (\d+)", report)[1])
        grown = int(re.search(rf"(\d+) +\S+% {known.owner}", report)[1])
        self.assertAlmostEqual(grown / known.bytes, 1, delta=0.02)
        self.assertGreater(grown, 0.9 * total)


class MariaDb(OnTheLibrary, ServerCase):
    def test_version_malloc_library_names_us(self):
        self.assertIn("tallymalloc", self.select("@@version_malloc_library"))


class FailingDumps(ServerCase):
    options = "prof_dump_max_bytes:300K"

    def test_a_missing_folder_and_then_the_cap(self):
        self.dumps.rmdir()
        self.assertIsNone(self.select("jeprof_dump()"))
        self.assertRegex(self.server.log(), rf"{self.dumps}/sql.*No such file or directory")
        self.dumps.mkdir()
        names = [self.select("tally_dump()") for _ in range(100)]
        self.assertIsNotNone(names[0])
        self.assertIsNone(names[-1])
        self.assertIsNone(self.select("jeprof_dump()"))
        self.assertLessEqual(sum(path.stat().st_size for path in self.dumps.iterdir()), 300 << 10)
        self.assertIn("prof_dump_max_bytes", self.server.log())


class RefusedSwitch(ServerCase):
    options = "sql_switch:false"

    def test_sampling_stays_on(self):
        row = self.session.sql("SELECT jeprof_disable(), jeprof_active_status(), jeprof_enable()")
        self.assertEqual(row, [(None, "1", "0")])

    def test_a_guard_does_not_let_sql_switch_it_on(self):
        tally("set", self.server.pid, "prof.active", "false")
        self.addCleanup(tally, "set", self.server.pid, "prof.active", "true")
        tally("set", self.server.pid, "tally.guard.watch")
        self.assertIsNone(self.select("jeprof_enable()"))


class WithoutTheProfiler(ServerCase):
    options = "prof:false"

    def test_profiling_functions_give_null(self):
        row = self.session.sql("SELECT jeprof_prof_status(), jeprof_active_status(),"
                               " jeprof_enable(), jeprof_dump(), tally_dump()")
        self.assertEqual(row, [("0", "0", None, None, None)])


class WithoutTheLibrary:
    def test_every_function_says_so(self):
        for call in CALLS:
            self.assertIn("not running on tallymalloc; set malloc-lib or LD_PRELOAD",
                          self.refusal(call))


class MySqlOnGlibc(WithoutTheLibrary, ServerCase):
    kind = "mysql84"
    preload = None


class MariaDbOnJemalloc(WithoutTheLibrary, ServerCase):
    preload = paths.peer("jemalloc")


if __name__ == "__main__":
    unittest.main()
