"""The report of each kind of source, and of text that tries to be markup."""

import json
import shutil
import unittest

from prof.lib.history.subject import wait_for_points
from prof.tally.holding import HOLDER, LARGE, MIB, on_jemalloc, on_library, symbolized
from support import KNOWN_SQL, Server, paths, run, tally, wait_until
from prof.tally.html.viewing import PageTest, size

ATTACKS = ["</script><script>document.title='owned'</script>",
           "\"'><img src=x onerror=\"document.title='owned'\">", "&lt;${1}`\\", "__proto__"]


class Sources(PageTest):
    def heap_file(self, name, stacks):
        path = self.folder / name
        path.write_text(symbolized(stacks), encoding="utf-8", errors="surrogateescape")
        return path

    def assert_no_markup_got_in(self):
        self.assertEqual(self.browser.script(
            "return [document.scripts.length, document.images.length, document.title.slice(0, 9)]"),
            [2, 0, "Memory of"])

    def assert_large_owners(self):
        found = self.owners()
        self.assertEqual({name: size(found[name][0]) for name in LARGE}, LARGE)

    def test_a_process_and_its_recording(self):
        program = self.folder / "<i>'\"&amp;\x1b"
        shutil.copy(HOLDER, program)
        recording = self.folder / "<img src=x>.tally"
        with on_library(program) as holder:
            thread = holder.ask("thread")
            tally("export", holder.pid, "--format", "recording", "-o", recording)
            for source in (holder.pid, recording):
                self.show(source)
                self.assert_large_owners()
                self.assert_no_markup_got_in()
                self.assertEqual(self.browser.text("h1"),
                                 f"Memory of <i>'\"&amp;\\x1b (pid {holder.pid})")
                self.assertIn(["a\\x1b[31m<b>", thread, "3.0 MiB", "hold_in_thread"],
                              self.browser.rows("#threads"))
                self.assertIn(["Program", f"{self.folder}/<i>'\"&amp;\\x1b"],
                              self.browser.rows("#facts"))
                self.assertIn("too short to show a leak", self.browser.text("#suspects"))
                self.assertIn("asked about every page", self.browser.text("#breakdown"))
                self.assertIn(["up to 256 B", "hold_small"],
                              [[row[0], row[3]] for row in self.browser.rows("#sizes")])
                self.assert_size(self.browser.text("#breakdown .entry b"),
                                 sum(size(row[2]) for row in self.browser.rows("#classes")))
                self.assert_size(self.browser.text("#box-detail"),
                                 sum(size(row[2]) for row in self.browser.rows("#ages")) + 48 * MIB)
        self.assertIn(recording.name, self.browser.text("header"))

    def test_a_process_without_history_or_profile(self):
        with on_library(options="history_interval_ms:0,lg_prof_sample:12") as holder:
            self.show(holder.pid)
            self.assert_large_owners()
            self.assertEqual(self.sections(),
                             ["findings", "breakdown", "flame", "owners", "blocks", "process"])
        with on_library(options="prof:false") as holder:
            self.show(holder.pid)
            self.assertIn("Nothing was sampled", self.browser.text("#flame"))
            self.assertIn("Live heap", self.browser.text("#breakdown"))

    def test_the_recording_of_a_killed_process_names_what_grew(self):
        records = self.folder / "records"

        def holds(condition, command, *flags):
            result = tally(command, *records.glob("*.tally"), "--json", *flags, check=False)
            return result.returncode == 0 and condition(json.loads(result.stdout))

        with on_library(options=f"history_interval_ms:20,record_dir:{records}") as holder:
            wait_until(lambda: holds(lambda answer: answer["intervals"] > 100, "leaks"))
            holder.ask("grow\ngrow")
            wait_until(lambda: holds(lambda answer: any(
                site["function"] == "grow" and site["bytes"] == 32 * MIB
                for site in answer["sites"]), "top"))
        self.show(*records.glob("*.tally"))
        self.assertIn("The recording has no end", self.browser.text("#notes"))
        self.assert_size(self.owners()["grow"][0], 32 * MIB)
        self.assertNotIn("grew", self.browser.text("#findings"), "it was never touched")

    def test_a_recording_cut_short(self):
        whole, cut = self.folder / "whole.tally", self.folder / "cut.tally"
        run([paths.built("history_simulate"), whole, "0.0001"], preload=None)
        data = whole.read_bytes()
        for length in (len(data) // 2, len(data) * 9 // 10, len(data) * 97 // 100, len(data) - 1):
            cut.write_bytes(data[:length])
            self.show(cut)
            self.assertIn("cut", self.browser.text("#notes"))

    def test_heap_files_of_jemalloc_alone_and_compared(self):
        with on_jemalloc() as holder:
            before = holder.dump(self.folder / "before.heap")
            holder.ask("grow")
            after = holder.dump(self.folder / "after.heap")
        self.show(before)
        self.assert_large_owners()
        self.assertEqual(self.sections(),
                         ["findings", "breakdown", "flame", "owners", "blocks", "process"])
        self.assertEqual(self.browser.texts("#difference, #ages, #mappings, #reset"), [])
        self.assertIn("of it in hold_large", self.browser.text("#findings"))
        self.show(before, "--ignore", "hold_large")
        self.assertNotIn("hold_large", self.page.read_text())

        self.show(before, "--base", after)
        self.assertRegex(self.browser.text("#findings"),
                         r"fell by 16.0 MiB .* Losses: grow \(-16.0")
        self.assertEqual(self.owners()["grow"][:2], ["-16.0 MiB", "0 B"])
        self.assertNotIn("hold_large", self.owners())
        self.assertIn("var(--shrank) 100%", self.box("grow")["colour"])
        self.browser.click("#difference")
        self.assert_large_owners()

    def test_hostile_names_stay_text(self):
        names = [*ATTACKS, "a\u202eb\udcff"]
        shown = [*ATTACKS, "a\\xe2\\x80\\xaeb\\xff"]
        self.show(self.heap_file("<!--<script>.heap", {
            (name, "main"): (10 - place) * MIB for place, name in enumerate(names)}),
            "--full-names")
        self.assertEqual(list(self.owners()), shown)
        self.assertIn(ATTACKS[0], self.browser.text("#findings strong"))
        self.assertIn("<!--<script>.heap", self.browser.text("h1"))
        self.browser.click("#findings button")
        self.assertEqual(self.box(ATTACKS[0])["colour"], "var(--match)")
        self.browser.click(".box", ATTACKS[1])
        self.browser.drag(".box", 0.1, 0.2, ATTACKS[1])
        self.assertIn(ATTACKS[1], self.browser.text("#tip"))
        self.assert_no_markup_got_in()

    def test_empty_deep_and_long(self):
        self.show(self.heap_file("empty.heap", {}))
        self.assertIn("Nothing is live", self.browser.text("#findings"))
        self.show(self.heap_file("deep.heap", {("w" * 5000, *["recurse"] * 1000): MIB}))
        self.assertEqual(len(self.browser.texts(".box")), 1002)

    def test_mistakes_leave_the_old_file(self):
        self.show(self.heap_file("one.heap", {("f",): MIB}))
        old = self.page.read_bytes()
        for arguments, phrase in (
                ([self.folder / "missing", "-o", self.page], "missing"),
                ([self.folder / "one.heap", "--base", self.folder / "gone", "-o", self.page],
                 "gone"),
                ([self.folder / "one.heap", "-o", self.folder / "no/where.html"], "no/where.html"),
                ([self.folder / "one.heap", "-o", "/dev/full"], "No space")):
            result = tally("report", *arguments, check=False)
            self.assertEqual(result.returncode, 1)
            self.assertIn(phrase, result.stderr)
        self.assertEqual(self.page.read_bytes(), old)
        source = self.folder / "one.heap"
        self.assertIn("replace its source",
                      tally("report", source, "-o", source, check=False).stderr)
        self.assertEqual(tally("report", self.folder / "one.heap").stdout, old.decode())

    def test_mysql(self):
        known = KNOWN_SQL["memory_table"]
        with Server("mysql", options="history_interval_ms:100,lg_prof_sample:16") as server:
            session = server.session()
            version = server.value("SELECT VERSION()")
            wait_for_points(server.pid, 2)  # or the climb could pass for a part of the start
            known.run(session)
            wait_until(lambda: sum(
                site["bytes"] for site in json.loads(
                    tally("top", server.pid, "--at", "peak", "--json").stdout)["sites"]
                if site["function"] == known.owner) > 0.8 * known.bytes)
            session.sql("DROP TABLE in_memory")
            wait_for_points(server.pid, 2)  # a peak has passed once a point shows the fall
            self.show(server.pid)
        self.assertRegex(self.browser.text("#findings"),
                         "peaked.*Cause: [^:]*MEMORY tables")
        self.assertIn("performance_schema does not see", self.browser.text("#findings"))
        self.assertEqual(self.box("dblwr::recv::Pages::add")["colour"], "var(--untracked)")
        self.assertEqual(self.box("log_allocate_buffer")["colour"], "var(--heap)")
        rows = self.browser.rows("#breakdown")
        self.assertIn("innodb_buffer_pool_size", [row[-1] for row in rows])
        self.assert_size(self.browser.text("#breakdown-title"),
                         sum(size(text) * (-1 if text.startswith("Counted here") else 1)
                             for text in self.browser.texts("#breakdown .entry")))
        self.assertIn("buffer pool", self.browser.text("#bands"))
        self.assertIn(f"MySQL {version}.", self.browser.text("header"))
        self.browser.script("document.getElementById('stack-by').focus()")
        self.browser.press("Down")
        self.assertIn(known.owner, self.browser.texts("#bands .label"))
        self.browser.open(self.page, "#stack=kind")
        self.browser.click("#to-peak")
        rss = size(self.browser.text("#breakdown-title"))
        self.assertLess(abs(size(self.browser.texts("#breakdown .entry")[-1])), 0.03 * rss)

    def test_a_healthy_server_that_has_just_started(self):
        with Server("mariadb") as server:
            server.sysbench_prepare(4, 2000)
            wait_for_points(server.pid, 1)
            with server.under_load(16, rate=200):
                wait_for_points(server.pid, 2)
                self.show(server.pid)
        self.assertEqual(self.browser.texts("#findings strong")[0],
                         "No sign of trouble with memory.")
        self.assertEqual(self.browser.texts("#findings .warning"), [])


if __name__ == "__main__":
    unittest.main()
