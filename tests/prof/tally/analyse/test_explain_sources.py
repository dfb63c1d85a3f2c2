"""tally explain on recordings, past moments and heap files."""

import re
import unittest

from prof.lib.history.subject import wait_for_points
from prof.tally.analyse.amounts import MIB, AmountsTest, explain, group
from support import paths, tally, wait_until

from prof.format import wire

AUDIT, AUDIT_CLASS, AUDIT_SITE = 96, 97, 98


class Sources(AmountsTest):
    def test_an_exported_recording_keeps_the_audit(self):
        self.start()
        self.do("half", 8, 8 * MIB)
        path = self.scratch / "saved.tally"
        tally("export", self.pid, "--format", "recording", "-o", path)
        self.process.kill()
        answer = explain(path)
        self.assertEqual(answer["basis"], "audit")
        self.assertEqual(group(answer, "half_fill_blocks")["resident"], 32 * MIB)

    def record(self):
        self.start(f"history_interval_ms:50,record_dir:{self.scratch}")
        self.do("half", 8, 8 * MIB)
        path = wait_until(lambda: list(self.scratch.glob("*.tally")), "the recording")[0]
        wait_until(lambda: re.search(r"half_fill_blocks +32.0 MiB +64.0 MiB",
                                     tally("explain", path, check=False).stdout), "a point")
        return path

    def test_a_recording_that_ends_well_has_an_audit(self):
        path = self.record()
        self.process.stdin.close()
        self.assertEqual(self.process.wait(), 0)
        self.assertEqual(group(explain(path), "half_fill_blocks")["resident"], 32 * MIB)

    def test_that_of_a_killed_process_knows_what_was_resident(self):
        path = self.record()
        self.process.kill()
        self.process.wait()
        answer = explain(path)
        self.assertEqual(answer["basis"], "history")
        self.assertEqual(group(answer, "half_fill_blocks")["resident"], 32 * MIB)
        self.assertLess(abs(answer["categories"]["unexplained"]), 0.03 * answer["rss"])

    def test_at_and_since(self):
        self.start("history_interval_ms:50")
        self.do("fill", 8, 8 * MIB)
        # A point may have seen the last block half touched. A rise of RSS has it counted again.
        self.do("bss", 8 * MIB, 1)
        wait_for_points(self.pid, 2)
        wait_until(lambda: explain(self.pid, "--at", "peak")["rss"] > 64 * MIB, "the peak")
        self.do("drop", 1, 2)
        self.do("map", 16 * MIB, 16 * MIB)
        self.assertEqual(group(explain(self.pid, "--at", "peak"), "fill_blocks")["requested"],
                         64 * MIB)
        answer = explain(self.pid, "--since", "peak")
        self.assertEqual(answer["basis"], "audit")
        self.assertEqual(group(answer, "fill_blocks")["change"], -32 * MIB)
        self.assertEqual(answer["changes"]["mmap"], 16 * MIB)
        self.assertRegex(tally("explain", self.pid, "--since", "peak").stdout,
                         r"fill_blocks +32.0 MiB +32.0 MiB +-32.0 MiB")
        answer = explain(self.pid, "--since", "start")
        self.assertEqual(answer["changes"]["rss"], answer["rss"])
        self.assertEqual(tally("explain", self.pid, "--at", "soon", check=False).returncode, 2)

    def test_a_heap_file_has_only_requests(self):
        self.start()
        self.do("half", 8, 8 * MIB)
        path = self.scratch / "saved.heap"
        tally("export", self.pid, "--format", "heap", "-o", path)
        answer = explain(path)
        self.assertEqual((answer["basis"], answer["rss"]), ("requests", 0))
        self.assertAlmostEqual(group(answer, "half_fill_blocks")["requested"], 64 * MIB, delta=MIB)
        self.assertNotIn("RESIDENT", tally("explain", path).stdout)

    def test_the_stored_sample(self):
        answer = explain(paths.SOURCE / "tests/prof/format/samples/audit-1.0.tally")
        self.assertEqual(group(answer, "half_fill_blocks")["resident"], 32 * MIB)
        self.assertEqual(group(answer, "map_memory", "mmap")["resident"], 8 * MIB)

    def written(self, *records):
        path = self.scratch / "written.tally"
        path.write_bytes(wire.header() + b"".join(records) + wire.record(wire.END))
        return path

    def test_counting_too_much_is_shown_as_negative(self):
        answer = explain(self.written(wire.record(AUDIT_CLASS, 64, 900, 1, 2, 3, 4),
                                      wire.record(AUDIT_SITE, 7, 1, 200, 0),
                                      wire.record(AUDIT, 1000, 0, 5 * MIB, 6 * MIB)))
        self.assertEqual(answer["categories"]["unexplained"], -110)
        self.assertEqual((answer["swap"], answer["hugetlb"]), (5 * MIB, 6 * MIB))
        self.assertRegex(tally("explain", self.scratch / "written.tally").stdout,
                         "(?s)6.0 MiB in hugetlb.*5.0 MiB is in swap")

    def test_an_audit_without_its_last_record_is_not_believed(self):
        self.assertEqual(explain(self.written(wire.record(AUDIT_CLASS, 64, 900)))["basis"],
                         "requests")

    def test_impossible_figures_are_refused(self):
        for record in wire.record(AUDIT, 1 << 63), wire.record(AUDIT_SITE, 1, 9, 1, 1):
            result = tally("explain", self.written(record), check=False)
            self.assertEqual(result.returncode, 1)
            self.assertIn("malformed", result.stderr)


if __name__ == "__main__":
    unittest.main()
