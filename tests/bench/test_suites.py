"""Runs the suites very briefly, to show that they work. No assertion is about speed."""

import re
import sys
import unittest

from driving import tables
from support import paths


class Suites(unittest.TestCase):
    def assert_positive(self, table, rows, columns):
        self.assertEqual(list(table), rows)
        for cells in table.values():
            self.assertEqual(list(cells), columns)
            self.assertGreater(min(cells.values()), 0)

    def test_every_microbenchmark(self):
        found = tables("micro", "--arms", "tallymalloc", "glibc")
        self.assertIn("mysql-2000", found["micro-time"])
        for name in ("micro-time", "micro-rss"):
            self.assert_positive(found[name], list(found["micro-time"]), ["tallymalloc", "glibc"])
        self.assertEqual(len(found["micro-fastest"]), len(found["micro-time"]))

    def test_every_standard_arm_is_what_it_claims(self):
        for name in ("mimalloc2", "mimalloc3"):
            paths.peer(name)
        self.assert_positive(tables("micro", "--cases", "pair-64")["micro-time"], ["pair-64"],
                             ["tallymalloc", "tallymalloc-off", "glibc", "jemalloc",
                              "jemalloc-prof", "gperftools", "mimalloc2", "mimalloc3"])

    def test_idle_sees_the_pages_that_glibc_cannot_return(self):
        found = tables("idle", "--cases", "sparse", "mariadb", "--arms", "glibc", "floor")
        self.assertGreater(found["idle"]["sparse"]["glibc"], 500)
        self.assertLess(found["idle"]["sparse"]["floor"], 250)
        self.assertEqual(found["idle-floor"]["mariadb"]["floor"], 1)

    def test_rss_sees_the_saving_at_the_start(self):
        found = tables("rss", "--cases", "start", "dumps", "myrocks", "--server", "mariadb",
                       "--arms", "tallymalloc", "glibc")
        self.assertEqual(len(found["rss-ratio"]), 5)
        self.assertLess(found["rss-ratio"]["mariadb after the start"]["ratio"], 0.7)

    def test_turns_on_a_server_given_by_path(self):
        found = tables("servers", "--cases", "churn-8", "read-write-8", "--arms", "tallymalloc",
                       "--server", f"mariadb={paths.tool('mariadbd')}")
        for name in ("servers-cost", "servers-rate", "servers-p99"):
            self.assert_positive(found[name], ["mariadb churn-8", "mariadb read-write-8"],
                                 ["tallymalloc", "A/A"])
        self.assert_positive(found["servers-cpu"], ["mariadb"], ["A/A"])

    def test_sql_that_leans_on_malloc(self):
        cases = ["json-1", "group-concat-1", "in-list-1", "blobs-1"]
        found = tables("servers", "--cases", *cases, "--arms", "tallymalloc", "--server", "mariadb")
        self.assert_positive(found["servers-rate"], [f"mariadb {case}" for case in cases],
                             ["tallymalloc", "A/A"])

    def test_patterns(self):
        self.assert_positive(tables("patterns")["patterns-peak"], ["1"],
                             ["tallymalloc", "glibc", "jemalloc"])

    def test_switching_and_faults(self):
        found = tables("switching", "faults", "--server", "mariadb", "--arms", "tallymalloc")
        self.assertEqual(list(found["switching"]["mariadb read-write-8"]),
                         ["tallymalloc cost", "tallymalloc A/A"])
        self.assertEqual(list(found["faults"]["mariadb read-write-8"]), ["tallymalloc"])

    def test_real_programs(self):
        self.assert_positive(tables("programs", "--arms", "tallymalloc")["programs-rss"],
                             ["compile", "python", "redis"], ["tallymalloc"])

    def test_sampled_large_blocks_come_from_the_cache(self):
        found = tables("samples", "--arms", "tallymalloc")
        self.assert_positive(found["samples-sampled"], ["64", "73760", "1048568"], ["tallymalloc"])
        for size in ("73760", "1048568"):
            self.assertGreater(found["samples-reused"][size]["tallymalloc"], 90)

    def test_no_lock_is_taken_by_every_cpu(self):
        found = tables("scale")
        for server in ("mysql", "mariadb"):
            counts = {row: cells[server] for row, cells in found["scale"].items()}
            # Each transaction takes a sample or more, and each sample a lock.
            self.assertGreater(counts["locks taken"], 1000)
            self.assertLess(counts["the busiest lock"], counts["locks taken"] / 20)
        self.assertEqual(found["scale-idle"]["threads of a forked child"], {"tallymalloc": 1})

    def test_a_lock_that_every_cpu_takes_is_noticed(self):
        sys.path.insert(0, str(paths.SOURCE))
        from bench.suites.scale import process_wide
        shard, hot = {"holds": 1000, "cpus": 128}, {"holds": 20_000, "cpus": 128}
        self.assertEqual(process_wide([shard]), [shard])
        self.assertEqual(process_wide([shard] * 64), [])
        self.assertEqual(process_wide([shard] * 63 + [hot]), [hot])
        self.assertEqual(process_wide([{"holds": 1000, "cpus": 4}]), [])

    def test_latency_is_timed_during_purges_and_dumps(self):
        """Only calls that overlap a disturbance count, and glibc has no profile to dump."""
        found = tables("latency", "--arms", "tallymalloc", "glibc")["latency"]
        self.assertEqual(list(found), ["quiet, tallymalloc", "quiet, glibc", "purge, tallymalloc",
                                       "purge, glibc", "dump, tallymalloc"])
        for row in found.values():
            self.assertLess(row["p50"], row["longest"])

    def test_explain(self):
        row = tables("explain", "--server", "mariadb")["explain"]["mariadb"]
        self.assertGreater(row["median ms"], 0)
        self.assertGreater(row["RSS in MiB"], row["pool in MiB"])

    def test_outside(self):
        row = tables("outside", "--server", "mariadb")["outside"]["mariadb"]
        self.assertGreater(row["RSS in MiB"], 64)
        self.assertGreater(row["p99 in ms, while read"], 0)

    def test_commands_has_every_command(self):
        found = tables("commands", "--server", "mariadb")["commands"]
        listed = (paths.SOURCE / "prof/tally/cli/commands.def").read_text()
        self.assertEqual({re.match(r"\w+", row)[0] for row in found["mariadb, large, live"]},
                         set(re.findall(r"^COMMAND\((\w+)", listed, re.MULTILINE)))
        self.assertEqual(len(found), 4)

    def test_top(self):
        found = tables("top", "--server", "mariadb")
        self.assert_positive(found["top-time"], ["mariadb, by owner", "mariadb, by thread",
                                                 "million, by owner", "million, by thread"],
                             ["median", "slowest"])
        self.assertIn("million, not asked", found["top-pause"])

    def test_report(self):
        self.assert_positive(tables("report")["report"], ["write", "open", "choose a moment"],
                             ["median", "slowest"])

    def test_soak(self):
        found = tables("soak", "--server", "mariadb", "--rounds", "3")
        self.assert_positive(found["soak-verdict"], ["mariadb on tallymalloc", "limit"],
                             ["at rest over the floor", "last third over middle third"])

    def test_soak_verdict(self):
        sys.path.insert(0, str(paths.SOURCE))
        from bench.suites.soak import excesses, ratios
        warming, creeping = [50, 80, 100, 100, 101, 100], [100, 102, 104, 106, 108, 110]
        self.assertEqual(excesses(ratios(warming, floor=90, rest=95)), [])
        self.assertEqual(excesses(ratios(creeping, floor=90, rest=95)),
                         ["last third over middle third is 1.038, above 1.03"])
        self.assertEqual(excesses(ratios(warming, floor=80, rest=96)),
                         ["at rest over the floor is 1.200, above 1.1"])

    def test_guard(self):
        found = tables("guard", "--server", "mariadb", "--cases", "runaways", "healthy")
        row = found["guard-runaways"]["mariadb"]
        self.assertEqual((row["runaways"], row["stopped"], row["others hit"]), (1, 1, 0))
        self.assertGreaterEqual(row["earliest KILL, %"], 60)
        row = found["guard-healthy"]["mariadb"]
        self.assertEqual((row["KILLs"], row["reports interrupted"]), (0, 0))
        self.assertIn("server CPU, % more", row)

    def test_history_and_leaks(self):
        found = tables("history", "--server", "mariadb")
        self.assertEqual(list(found["history-idle"]["mariadb"]), ["points", "recording", "both"])
        found = tables("hits", "--cases", "simulated")
        self.assertEqual(found["hits-simulated"]["sawtooth"], {"sites": 100, "suspects": 0})
        found = tables("leaks", "--server", "mariadb")
        self.assertGreater(found["leaks-steady"]["mariadb"]["verdicts"], 0)


if __name__ == "__main__":
    unittest.main()
