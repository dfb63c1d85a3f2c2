"""What people do with jemalloc and gperftools, done to real servers with the real tools."""

import collections
import re
import shutil
import tempfile
import unittest
from pathlib import Path

from prof.lib.dump.readers import MIB, is_whole, jeprof, jeprof_output, pprof, pprof_output
from support import KNOWN_SQL, Server, memory_status, paths, run, wait_until

LOG_BUFFER = 48 * MIB
POOL_CHUNKS = 2
BYTES_PER_CHUNK = 137236480

# What lies between the owners of KNOWN_SQL and malloc.
WRAPPER = re.compile(r"(void\* )?(my_(internal_malloc|malloc|realloc)|ut::|operator new|std::)")

# The published scripts have no memory of their own, so they borrow two of the server's variables.
GDB_READ = ["set $flag = opt_help", "set $size = opt_tc_log_size",
            "set opt_tc_log_size = sizeof(opt_help)",
            'call mallctl("{0}", &opt_help, &opt_tc_log_size, 0, 0)',
            'printf "{0} is %d\\n", opt_help', "set opt_help = $flag",
            "set opt_tc_log_size = $size"]
GDB_SWITCH = ["set $flag = opt_help", "set opt_help = {0}",
              'p mallctl("prof.active", 0, 0, &opt_help, sizeof(bool))', "set opt_help = $flag"]
GDB_FIRE = ['p mallctl("{0}", 0, 0, 0, 0)']


class Recipes:
    """One server, started as a jemalloc runbook and a gperftools runbook would both start it."""

    kind = ""
    options = "prof_seed:1"
    flags = ()

    @classmethod
    def setUpClass(cls):
        cls.dumps = Path(tempfile.mkdtemp()).resolve()
        cls.addClassCleanup(shutil.rmtree, cls.dumps)
        env = {"MALLOC_CONF": "prof:true,prof_active:true,lg_prof_interval:24,prof_gdump:true,"
                              f"prof_final:true,prof_prefix:{cls.dumps}/jeprof",
               "HEAPPROFILE": f"{cls.dumps}/gperftools", "HEAP_PROFILE_MMAP": "1",
               "HEAP_PROFILE_INUSE_INTERVAL": str(50 * MIB)}
        cls.server = Server(cls.kind, env=env, options=cls.options,
                            flags=cls.flags, plugin_dir=paths.BUILD)
        cls.addClassCleanup(cls.server.close)
        cls.server.start()
        cls.server.sql(f"CREATE FUNCTION jeprof_dump RETURNS INTEGER SONAME '{paths.UDF.name}'")
        cls.server.sql(f"CREATE FUNCTION tally_get RETURNS STRING SONAME '{paths.UDF.name}'")

    def files(self, pattern):
        return set(self.dumps.glob(pattern))

    def get(self, name):
        return int(self.server.value(f"SELECT tally_get('{name}')"))

    def dump(self):
        earlier = self.files("*.m*.heap")
        self.assertEqual(self.server.value("SELECT jeprof_dump()"), "0")
        (new,) = self.files("*.m*.heap") - earlier
        return new

    def test_gdb_scripts(self):
        steps = [(GDB_READ, "opt.prof"), (GDB_READ, "prof.active"), (GDB_SWITCH, 0),
                 (GDB_READ, "prof.active"), (GDB_SWITCH, 1), (GDB_READ, "prof.active"),
                 (GDB_FIRE, "prof.dump"), (GDB_FIRE, "opt.narenas"),
                 *((GDB_FIRE, f"arena.{index}.purge") for index in range(3))]
        script = self.dumps / "script.gdb"
        script.write_text("".join(f"{line.format(word)}\n" for lines, word in steps
                                  for line in lines))
        earlier = self.files("*.m*.heap")
        output = run([paths.tool("gdb"), "-nx", "-p", self.server.pid, "-x", script, "-batch"],
                     preload=None, env={"DEBUGINFOD_URLS": ""}).stdout
        self.assertEqual(re.findall(r"^\$\d+ = (.*)", output, re.MULTILINE), ["0"] * len(steps))
        self.assertEqual(re.findall(r"^\S+ is (\d)$", output, re.MULTILINE), ["1", "1", "0", "1"])
        (new,) = self.files("*.m*.heap") - earlier
        self.assertTrue(is_whole(new))
        self.assertEqual(self.server.value("SELECT 1"), "1")

    def test_automatic_dumps_are_few_and_whole(self):
        series = ("jeprof.*.i*.heap", "jeprof.*.u*.heap", "gperftools.*.heap")
        wait_until(lambda: all(map(self.files, series)), "a dump of each kind")
        files = set().union(*map(self.files, series))
        self.assertTrue(all(map(is_whole, files)))
        times = [file.stat().st_mtime for file in files]
        self.assertLessEqual(len(files), max(times) - min(times) + 1.5)

    def stop(self):
        """Returns the last dump in gperftools' format."""
        self.server.stop()
        (final,) = self.files(f"jeprof.{self.server.pid}.*.f.heap")
        self.assertTrue(is_whole(final))
        self.assertRegex(self.server.log(), r"Dumping heap profile to \S+ \(Exiting, ")
        self.assertEqual(self.files(".*"), set())
        return max(self.files("gperftools.*.heap"))


class MySql(Recipes, unittest.TestCase):
    kind = "mysql"
    flags = (f"--innodb-log-buffer-size={LOG_BUFFER}",
             f"--innodb-buffer-pool-size={POOL_CHUNKS * 128}M", "--innodb-buffer-pool-instances=1")

    def test_jeprof_draws_the_log_buffer(self):
        drawing = jeprof_output(self.server.binary, self.dump(), "--svg", "--show_bytes")
        node = re.search(r"(?s)>log_allocate_buffer</text>.*?>(?:of )?([1-9]\d+) \(", drawing)
        self.assertEqual(int(node[1]), LOG_BUFFER + 1024)

    def test_pprof_sees_the_pool_and_the_log_buffer(self):
        earlier = self.files("gperftools.*.heap")
        self.server.sql("SET GLOBAL spike.key_buffer_size = 268435456")
        file = max(wait_until(lambda: self.files("gperftools.*.heap") - earlier, "a dump"))
        found = pprof(self.server.binary, file, "-show=^(buf_chunk_t::allocate|log_allocate_buffer)"
                      "|^buf_pool_t::allocate_chunk")
        self.assertEqual(sorted(found.values()), [LOG_BUFFER + 1024, POOL_CHUNKS * BYTES_PER_CHUNK])

    def test_the_end(self):
        self.stop()


def growth_by_owner(binary, before, after):
    grown = collections.Counter()
    for line in jeprof_output(binary, after, "--collapsed", f"--base={before}").splitlines():
        stack, size = line.rsplit(" ", 1)
        owners = (frame for frame in reversed(stack.split(";")) if not WRAPPER.match(frame))
        grown[next(owners, "").split("(")[0]] += int(size)
    return grown


class KnownSizes(unittest.TestCase):
    def test_base_over_two_dumps_names_what_grew(self):
        # As Percona Server does, it starts with sampling off.
        with Server("mysql", options="prof_seed:1,lg_prof_sample:12,prof_active:false",
                    plugin_dir=paths.BUILD) as server:
            session = server.session()
            for name in ("jeprof_enable", "jeprof_dump"):
                session.sql(f"CREATE FUNCTION {name} RETURNS INTEGER SONAME '{paths.UDF.name}'")
            session.sql("SELECT jeprof_enable()")
            session.sql("SET @earlier = REPEAT('x', 20000000)")
            session.sql("SELECT jeprof_dump()")
            for known in KNOWN_SQL.values():
                known.run(session)
            session.sql("SELECT jeprof_dump()")
            grown = growth_by_owner(server.binary, *sorted(server.datadir.glob("jeprof.*.heap")))
        for known in KNOWN_SQL.values():
            # No mix of sizes has a variance above the bytes times the mean interval.
            with self.subTest(known.owner):
                self.assertAlmostEqual(grown[known.owner], known.bytes,
                                       delta=4 * (known.bytes * 2 ** 12) ** 0.5)
        self.assertEqual(grown.most_common(1)[0][0], KNOWN_SQL["memory_table"].owner)


class MariaDb(Recipes, unittest.TestCase):
    kind = "mariadb"
    options = "prof_seed:1,lg_prof_sample:0"

    def test_sampling_everything_takes_bounded_memory(self):
        self.server.sysbench_prepare(rows=1000)
        self.server.sysbench_run(4, transactions=1000)
        before = self.get("tally.prof.record_bytes"), memory_status(self.server.pid)["RssAnon"]
        self.server.sysbench_run(4, transactions=3000)
        self.assertLess(self.get("tally.prof.record_bytes"), min(before[0] + 2 * MIB, 16 * MIB))
        self.assertLess(memory_status(self.server.pid)["RssAnon"], before[1] + 48 * MIB)
        self.assertEqual(self.get("tally.prof.dropped_samples"), 0)

        def dump_at_rest():
            """The server goes on freeing for a while after the load."""
            first, dump = self.get("stats.allocated"), self.dump()
            last = self.get("stats.allocated")
            return abs(first - last) < last / 500 and (dump, last)

        # Every block is in the profile, so it differs from the allocator's count only by rounding.
        dump, allocated = wait_until(dump_at_rest, "a steady heap")
        total = sum(jeprof(self.server.binary, dump).values())
        self.assertAlmostEqual(total / allocated, 0.95, delta=0.05)

    def test_the_end(self):
        self.assertIn("<svg", pprof_output(self.server.binary, self.stop(), "-svg"))


if __name__ == "__main__":
    unittest.main()
