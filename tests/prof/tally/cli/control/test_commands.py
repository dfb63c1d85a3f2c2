"""ps, get, set and purge, the lookup of a TARGET, and what a live process tells top."""

import os
import shutil
import signal
import unittest

from prof.lib.socket.subjects import MIB, OWNER, STRANGER, SubjectTest, as_user
from support import memory_status, wait_until
from support.programs import suspend

# Every command that talks to a process, without its TARGET.
ASKERS = (["get"], ["top"], ["purge"])


class Lookup(SubjectTest):
    def assert_all_fail(self, target, *phrases, **more):
        for asker in ASKERS:
            with self.subTest(asker[0]):
                self.assert_fails([*asker, target], *phrases, **more)

    def test_by_pid_name_and_thread(self):
        subject = self.start()
        threads = os.listdir(f"/proc/{subject.pid}/task")
        for target in (self.name, *threads):
            self.assertEqual(self.json("purge", target)["pid"], subject.pid)

    def test_name_longer_than_the_kernel_keeps(self):
        program = shutil.copy(self.program, self.folder / f"{self.name}) with a long name")
        subject = self.start(program=program)
        self.assertEqual(self.json("purge", program.name)["pid"], subject.pid)
        self.assert_fails(["get", program.name + "r"], "no such process")

    def test_file_of_the_same_name_does_not_hide_the_process(self):
        self.start().do("hold", 1, 16 * MIB)
        self.assertIn("hold_blocks", self.owners(self.name, cwd=self.folder))

    def test_no_such_process(self):
        self.assert_all_fail(self.name, "no such process", self.name, "tally ps")
        self.assert_all_fail(4194305, "no such process")
        self.assert_all_fail("9" * 30, "no such process")

    def test_several_matches(self):
        first, second = self.start(), self.start(preload=False)
        self.assert_all_fail(self.name, "several", f"{first.pid}  user root, on tallymalloc",
                             f"{second.pid}  user root")

    def test_not_on_the_library(self):
        pid = self.start(preload=False).pid
        self.assert_all_fail(pid, f"{self.name} (pid {pid}) is not running on tallymalloc",
                             f"tally doctor {pid}", f"tally explain {pid}")

    def test_too_small_until_it_has_grown(self):
        subject = self.start(threads=False)
        self.assert_all_fail(subject.pid, "too small", "start_threads:true")
        subject.do("hold", 40, MIB)
        self.assert_answers(subject.pid)

    def test_socket_switched_off(self):
        subject = self.start("control:false", threads=False)
        subject.do("thread", 64)
        self.assert_fails(["get", subject.pid], "socket is off", "control:false")

    def test_not_permitted(self):
        pid = self.start(prefix=as_user(OWNER)).pid
        self.assert_all_fail(pid, "not permitted", f"user {OWNER}", "sudo", user=STRANGER)

    def test_stopped_and_the_setting_is_not_applied_later(self):
        pid = self.start().pid
        suspend(pid)
        self.assert_fails(["set", pid, "prof.active", "false"], "is stopped", f"kill -CONT {pid}")
        os.kill(pid, signal.SIGCONT)
        self.assertEqual(self.tally("get", pid, "prof.active").stdout, "true\n")


class Ps(SubjectTest):
    """With pids and sockets of its own, so that ps meets no process but ours."""

    def test_every_state_largest_first(self):
        first = self.start(prefix=["unshare", "--net", "--pid", "--fork", "--kill-child",
                                   "--mount-proc"], preload=False)
        inside = ["nsenter", f"--target={first.pid}", "--net", "--pid", "--mount"]
        self.assertEqual(self.json("ps", prefix=inside), {"processes": []})
        self.assertIn("No process", self.tally("ps", prefix=inside).stdout)

        def start(options, heap):
            subject = self.start(options, prefix=inside, threads=False)
            subject.do("hold", heap, MIB)
            self.addCleanup(subject.process.stdin.close)
            self.addCleanup(subject.process.communicate)
            return subject.do("pid")

        small, off, ready = start("", 1), start("control:false", 40), start("", 80)
        wait_until(lambda: self.json("ps", prefix=inside)["processes"][0]["state"] == "ready")
        rows = self.json("ps", prefix=inside)["processes"]
        self.assertEqual([(row["pid"], row["state"]) for row in rows],
                         [(ready, "ready"), (off, "socket off"), (small, "too small")])
        self.assertAlmostEqual(rows[0]["heap_live"], 80 * MIB, delta=MIB)
        self.assertGreater(rows[0]["rss"], 80 * MIB)
        self.assertRegex(self.tally("ps", prefix=inside).stdout,
                         rf"{ready} +{self.name} +root .* 80.\d MiB .* ready")
        rows = self.json("ps", prefix=inside, user=STRANGER)["processes"]
        self.assertEqual([(row["pid"], row["state"]) for row in rows], [(ready, "not permitted")])


class Control(SubjectTest):
    def test_get_is_fresh(self):
        subject = self.start()
        before = int(self.tally("get", subject.pid, "stats.allocated").stdout)
        subject.do("hold", 4, 16 * MIB)
        after = self.json("get", subject.pid, "stats.allocated")
        self.assertEqual(after["value"] - before, 64 * MIB)

    def test_get_lists_the_tree_with_help(self):
        pid = self.start("lg_prof_sample:12").pid
        rows = {row["name"]: row for row in self.json("get", pid)["names"]}
        self.assertTrue(all(row["help"] for row in rows.values()))
        self.assertEqual(rows["opt.lg_prof_sample"]["value"], 12)
        self.assertIs(rows["prof.active"]["value"], True)
        self.assertTrue(rows["prof.active"]["settable"])
        self.assertFalse(rows["opt.prof"]["settable"])
        branch = self.tally("get", pid, "opt").stdout
        self.assertRegex(branch, r"opt\.lg_prof_sample +12 +\w")
        self.assertNotIn("prof.active", branch)

    def test_long_value_arrives_whole(self):
        names = self.tally("get", self.start().pid, "tally.names").stdout
        self.assertGreater(len(names), 8192)
        for name in ("version", "opt.prof", "prof.active"):
            self.assertIn(name, names)

    def test_set(self):
        pid = self.start().pid
        self.assertEqual(self.tally("set", pid, "prof.active", "off").stdout, "")
        self.assertEqual(self.tally("get", pid, "prof.active").stdout, "false\n")
        for spelled, value in (("2s", "2000\n"), ("-1", "-1\n")):
            self.tally("set", pid, "arena.0.dirty_decay_ms", spelled)
            self.assertEqual(self.tally("get", pid, "arena.0.dirty_decay_ms").stdout, value)
        self.tally("set", pid, "arena.4096.purge")

    def test_mistakes_are_named(self):
        pid = self.start().pid
        self.assert_fails(["get", pid, "stats.alocated"], "stats.alocated", "stats.allocated")
        self.assert_fails(["set", pid, "prof.active", "perhaps"], "perhaps")
        self.assert_fails(["set", pid, "version", "1"], "version")
        self.assert_fails(["get", pid, "x" * 100000], "too long")
        self.assert_fails(["set", pid], "tally set", status=2)

    def test_nothing_makes_the_process_write_a_file(self):
        folder = self.scratch()
        pid = self.start(cwd=folder).pid
        for words in (["prof.dump"], ["prof.dump", folder / "a"], ["prof.prefix", folder / "b"],
                      ["prof.gdump", "true"]):
            self.assert_fails(["set", pid, *words], words[0])
        self.assert_fails(["get", pid, "tally.prof.dump"], "tally.prof.dump")
        for row in self.json("get", pid)["names"]:
            # The guard's orders are lists of numbers and users, and name no file.
            if row["settable"] and not row["name"].startswith("tally.guard."):
                self.assertNotRegex(row["name"], "dump|prefix|_dir|^thread")
                self.assertNotIn("char", row["type"], row["name"])
            if "*" in row["type"] and "char" not in row["type"]:
                self.assertIsNone(row["value"], row["name"])
        self.assertEqual(os.listdir(folder), [])

    def test_purge(self):
        subject = self.start("dirty_decay_ms:-1,dirty_max:1G")
        subject.do("hold", 1000, 65536)
        subject.do("drop")
        before = memory_status(subject.pid)["RssAnon"]
        purge = self.json("purge", subject.pid)
        self.assertGreater(purge["purged_bytes"], 60 * MIB)
        self.assertEqual(purge["refusals"], 0)
        self.assertGreater(purge["rss_before"] - purge["rss_after"], 55 * MIB)
        self.assertGreater(before - memory_status(subject.pid)["RssAnon"], 55 * MIB)
        self.assertIn("returned", self.tally("purge", subject.pid).stdout)


class Snapshot(SubjectTest):
    def test_sites_threads_and_mappings_are_exact(self):
        subject = self.start("lg_prof_sample:0")
        subject.do("hold", 20000, 100)
        subject.do("map", 8 * MIB)
        thread = subject.do("thread", 3 * MIB)
        owners = self.owners(subject.pid)
        self.assertEqual(owners["hold_blocks"]["bytes"], 64 + 20000 * 100 + 3 * MIB)
        self.assertEqual((owners["map_pages"]["bytes"], owners["map_pages"]["kind"]),
                         (8 * MIB, "mmap"))
        by_thread = self.json("top", subject.pid, "--by", "thread")
        self.assertEqual(by_thread["total_bytes"], sum(site["bytes"] for site in owners.values()))
        self.assertEqual([site["bytes"] for site in by_thread["sites"]
                          if site["thread_id"] == thread], [3 * MIB])

    def test_weighted_samples_add_up_to_their_sites(self):
        subject = self.start("lg_prof_sample:14")
        subject.do("hold", 100000, 300)
        by_site = self.json("top", subject.pid)["total_bytes"]
        by_sample = self.json("top", subject.pid, "--by", "thread")["total_bytes"]
        self.assertAlmostEqual(by_sample, by_site, delta=by_site / 10000)

    def test_says_when_profiling_was_off_if_blocks_are_missing(self):
        subject, other = self.start(), self.start()
        pid = subject.pid

        def notes(*words):
            return " ".join(self.json(*words or ("top", pid))["notes"])

        self.assertNotIn("Profiling", notes())
        self.tally("set", pid, "prof.active", "false")
        self.assertIn(f"tally set {pid} prof.active true", notes())
        self.tally("set", pid, "prof.active", "true")
        self.assertNotIn("Profiling", notes())
        self.tally("set", pid, "prof.active", "false")
        subject.do("hold", 32, MIB)
        self.tally("set", pid, "prof.active", "true")
        self.assertIn("Profiling was off for", notes())
        for command in "top", "explain":
            self.assertRegex(notes(command, other.pid, "--base", pid),
                             rf"Of the base, \S+ \(pid {pid}\): Profiling was off for")
        self.assertIn("prof:false", self.tally("top", self.start("prof:false").pid).stdout)


if __name__ == "__main__":
    unittest.main()
