"""What the library reports of a memory error, and what tally makes of that."""

import contextlib
import fcntl
import gzip
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import unittest
import urllib.request

from support import environment, paths, run, tally, wait_until
from support.cases import RATES, CaseTest

DENSE = "lg_prof_sample:0"
UNSAMPLED = "prof_active:false"
GUARDED = f"{DENSE},protect_samples:true"
SOURCE = (paths.SOURCE / "tests/prof/lib/errors/bugs.c").read_text().splitlines()
HEADLINE = "tallymalloc: memory error: "


def line_of(label):
    return next(n for n, line in enumerate(SOURCE, 1) if line.endswith(f"/* line: {label} */"))


def errors_of(source):
    return json.loads(tally("errors", source, "--json").stdout)["errors"]


class Case(CaseTest):
    def bug(self, case, size, options=DENSE, stdin="", program=None):
        """Runs a case to its end. Returns that, and what tally reads in its log."""
        result = run([program or paths.built("errors_bugs"), case, size], options=options,
                     stdin=stdin, check=False)
        log = self.folder / "log"
        log.write_text(result.stderr)
        return result, errors_of(log)

    def assert_frame(self, frames, function, label):
        self.assertEqual((frames[0]["function"], os.path.basename(frames[0]["file"]),
                          frames[0]["line"]), (function, "bugs.c", line_of(label)))

    @contextlib.contextmanager
    def subject(self, options="", stderr=None, size=100):
        """A process that has the library's threads, and makes errors when told."""
        self.log = self.folder / "subject.log"
        with open(self.log, "w") as log, subprocess.Popen(
                [paths.built("errors_bugs"), "on_command", str(size)], text=True, bufsize=1,
                env=environment(options=f"{DENSE},start_threads:true{options}"),
                stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                stderr=stderr or log) as self.process:
            try:
                self.tell("churn 1")
                wait_until(lambda: tally("errors", self.process.pid, check=False).returncode == 0)
                yield self.process.pid
            finally:
                self.process.kill()

    def tell(self, command, answer="done\n"):
        print(command, file=self.process.stdin)
        self.assertEqual(self.process.stdout.readline(), answer)


class BadFrees(Case):
    def test_the_message_has_address_size_caller_and_allocator(self):
        for case, kind in (("twice_apart", "double_free"), ("middle", "interior_free")):
            for size in (100, 20000, 100000, 3000000, 70000000):
                with self.subTest(case=case, size=size):
                    result, (error,) = self.bug(case, size)
                    self.assertEqual(result.returncode, -signal.SIGABRT)
                    self.assertEqual((error["kind"], error["address"], error["bytes"]),
                                     (kind, result.stdout.strip(), size))
                    self.assert_frame(error["caught"], "drop_wrongly", "wrongly")
                    self.assert_frame(error["allocated"], "make_block", "make")

    def test_a_log_that_was_pasted_reads_the_same(self):
        result, errors = self.bug("twice_apart", 100)
        for old, new in ("\n", "\r"), ("\n", "\r\n"), (" ", "\u00a0"), ("    ", "\u00a0 " * 2):
            pasted = self.folder / "pasted"
            pasted.write_bytes(result.stderr.replace(old, new).encode())
            self.assertEqual(errors_of(pasted), errors, repr(new))

    def test_a_block_that_was_not_sampled_has_no_allocator(self):
        for options in (UNSAMPLED, "prof:false"):
            _, (error,) = self.bug("twice_by_two_threads", 100, options)
            self.assertEqual((error["kind"], error["bytes"], error["allocated"]),
                             ("double_free", 112, []))
            self.assert_frame(error["caught"], "drop_wrongly", "wrongly")

    def test_interior_addresses_in_every_class(self):
        run([paths.built("errors_bugs"), "every_interior_address", 40000],
            options=UNSAMPLED)

    def test_the_recording_has_it_after_the_crash(self):
        with self.subject(f",record_dir:{self.folder}/recordings"):
            self.tell("overflow 1")
            self.tell("twice 0", answer="")
            self.assertEqual(self.process.wait(), -signal.SIGABRT)
        (recording,) = self.folder.glob("recordings/*.tally")
        overflow, twice = errors_of(recording)
        self.assertEqual((overflow["kind"], twice["kind"]), ("overflow", "double_free"))
        self.assert_frame(twice["caught"], "drop_wrongly", "wrongly")
        self.assert_frame(twice["freed"], "drop_block", "drop")
        exported = self.folder / "exported.tally"
        tally("export", recording, "--format", "recording", "-o", exported)
        self.assertEqual(errors_of(exported), [overflow, twice])


class Ends(Case):
    """Blocks above 1 KiB that are no samples."""

    def test_overflows(self):
        for case in ("far_over", "over_when_reused", "over_then_realloc", "over_after_realloc",
                     "over_after_a_full_block", "over_when_cleared", "over_when_aligned"):
            for size in (1025, 4094, 20000, 32769, 100000, 4000000):
                if case == "over_then_realloc" and size > 32768:
                    continue  # it writes a 0, to a block that has zeros there
                with self.subTest(case=case, size=size):
                    result, (error,) = self.bug(case, size + 5 * (case == "over_after_realloc"),
                                                UNSAMPLED)
                    self.assertEqual((result.returncode, error["kind"], error["address"]),
                                     (0, "overflow", result.stdout.strip()))
                    self.assertEqual((error["bytes"], error["offset"], error["allocated"]),
                                     (size, size, []))

    def test_the_free_is_named_and_each_site_is_logged_once(self):
        result, (error,) = self.bug("on_command", 4000, UNSAMPLED, "overflow 100\n")
        self.assertEqual(result.stderr.count(HEADLINE), 1)
        self.assert_frame(error["freed"], "drop_block", "drop")
        self.assertEqual(error["function"], "drop_block")
        self.assertEqual(len(self.bug("on_command", 4000, UNSAMPLED, "sites 5\n")[1]), 5)

    def test_many_ways_to_one_free_leave_room_for_samples(self):
        with self.subject(f",{UNSAMPLED}", size=4000) as pid:
            self.tell("sites 100")
            tally("set", pid, "prof.active", "true")
            self.tell("overflow 1")
            self.assertEqual([bool(error["allocated"]) for error in errors_of(pid)].count(True), 1)

    def test_the_report_can_be_switched_off(self):
        result, _ = self.bug("far_over", 4000, f"{UNSAMPLED},check_samples:false")
        self.assertEqual((result.returncode, result.stderr), (0, ""))


class Samples(Case):
    def test_overflows(self):
        cases = [("one_byte_over", size, size)
                 for size in (1, 64, 100, 4096, 32768, 99999, 9999999)]
        cases += [("over_the_usable_size", 100, 112), ("over_then_realloc", 100000, 100000),
                  ("over_after_realloc", 100, 95), ("over_after_realloc", 100000, 99995)]
        for case, size, offset in cases:
            with self.subTest(case=case, size=size):
                result, (error,) = self.bug(case, size)
                self.assertEqual((result.returncode, error["kind"], error["offset"]),
                                 (0, "overflow", offset))
                self.assertEqual(error["address"], result.stdout.strip())

    def test_a_size_that_nallocx_refuses_promises_no_slack(self):
        _, (error,) = self.bug("on_command", 10, DENSE, "refused 0\noverflow 1\n")
        self.assertEqual((error["kind"], error["offset"]), ("overflow", 10))

    def test_writes_after_free_are_found_at_exit(self):
        for size in (32, 4096, 32768, 1000000):
            result, (error,) = self.bug("write_after_free", size)
            self.assertEqual((result.returncode, error["kind"], error["offset"], error["bytes"]),
                             (0, "write_after_free", 20, size))
            self.assert_frame(error["allocated"], "make_block", "make")
            self.assert_frame(error["freed"], "drop_block", "drop")

    def test_a_busy_site_does_not_keep_another_out(self):
        for size in (32768, 1000000):  # where the sites' places meet differs from run to run
            for _ in range(100):
                result = run([paths.built("errors_bugs"), "write_after_free", size], options=DENSE)
                self.assertIn("write after free", result.stderr)

    def test_a_child_does_not_repeat_its_parents_finding(self):
        self.assertEqual(len(self.bug("write_after_free_and_fork", 100)[1]), 1)

    def test_they_can_be_switched_off(self):
        for case in ("one_byte_over", "write_after_free"):
            self.assertEqual(self.bug(case, 100, f"{DENSE},check_samples:false")[0].stderr, "")
        with self.subject() as pid:
            tally("set", pid, "tally.errors.check_samples", "false")
            self.tell("overflow 5")
            self.assertIn("not being checked", tally("errors", pid, "--fail").stdout)
            tally("set", pid, "tally.errors.check_samples", "true")
            self.tell("overflow 5")
            self.assertEqual(tally("errors", pid, "--fail", check=False).returncode, 3)

    def test_a_finding_reaches_every_view_and_is_logged_once(self):
        with self.subject() as pid:
            self.tell("overflow 1000")
            self.tell("late 0")
            wait_until(lambda: self.log.read_text().count("freed by:") == 2, "the log")
            self.assertEqual(self.log.read_text().count(HEADLINE), 2)
            self.assertEqual([(error["kind"], error["count"], error["function"])
                              for error in errors_of(pid)],
                             [("overflow", 1000, "make_block"),
                              ("write_after_free", 1, "make_block")])
            checks = json.loads(tally("doctor", pid, "--json", check=False).stdout)["checks"]
            found = [check for check in checks if check["check"] == "errors"]
            self.assertEqual([check["level"] for check in found], ["problem"] * 2)
            self.assertRegex(found[0]["finding"], rf"make_block \(.*bugs.c:{line_of('make')}\)")
            tally("report", pid, "-o", self.folder / "report.html")
            self.assertIn("Write after free at offset 20",
                          (self.folder / "report.html").read_text())
            metrics = self.metrics(pid)
            self.assertIn('tally_memory_errors_total{kind="overflow"} 1000\n', metrics)
            self.assertIn('tally_memory_errors_total{kind="write_after_free"} 1\n', metrics)

    def metrics(self, pid):
        with subprocess.Popen([paths.TALLY, "serve", str(pid), "--listen", "127.0.0.1:0"],
                              text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as serve:
            try:
                address = re.search(r"127\.0\.0\.1:\d+", serve.stdout.readline())[0]
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                with opener.open(f"http://{address}/metrics") as reply:
                    return reply.read().decode()
            finally:
                serve.kill()

    def test_the_quarantine_is_bounded_and_returned_when_idle(self):
        with self.subject() as pid:
            def waiting():
                return int(tally("get", pid, "tally.errors.quarantine_bytes").stdout.split()[-1])

            def after_work():
                self.tell("churn 3000")
                return waiting()
            self.assertLess(wait_until(after_work, "a block in the quarantine"), 4 << 20)
            wait_until(lambda: waiting() == 0, "an empty quarantine")

    def test_a_blocked_log_holds_up_nothing(self):
        reader, writer = os.pipe()
        self.addCleanup(os.close, reader)
        self.addCleanup(os.close, writer)
        os.write(writer, bytes(fcntl.fcntl(writer, 1031, 4096)))  # F_SETPIPE_SZ
        with self.subject(stderr=writer) as pid:
            self.tell("sites 100")
            self.tell("churn 1000")
            answer = json.loads(tally("errors", pid, "--json").stdout)
            self.assertEqual((len(answer["errors"]), answer["unlisted"]), (63, 37))
            said = b""
            while said.count(HEADLINE.encode()) < 63:
                said += os.read(reader, 65536)

    def test_lawful_programs_draw_no_report(self):
        program = paths.built("errors_lawful")
        self.all_pass(program, rates=(*RATES, UNSAMPLED, "lg_prof_sample:12", GUARDED))
        self.passes(program, "a_live_block_looks_freed", rates=[UNSAMPLED])
        for size in (100, 5000, 100000, 5000000):
            for alignment in (1, 256, 65536):
                self.passes(program, "one_promise", size, alignment, rates=[DENSE, UNSAMPLED])

    def test_large_blocks_are_left_alone(self):
        program = paths.built("errors_lawful")
        self.passes(program, "large_blocks_stay_untouched", 262136, 0, 1,
                    rates=[UNSAMPLED])
        self.passes(program, "large_blocks_stay_untouched", 262136, 1, 3,
                    rates=[UNSAMPLED])
        self.passes(program, "large_blocks_stay_untouched", 262144, 0, 3)
        self.passes(program, "large_blocks_stay_untouched", 262136, 2, 3)
        self.passes(program, "large_blocks_stay_warm", options="narenas:1")

    def test_junk_and_zero(self):
        for options, fresh, freed in (("zero:true", 0, -1), ("junk:true", 0xA5, 0x5A),
                                      ("junk:alloc", 0xA5, -1), ("junk:free", -1, 0x5A),
                                      ("junk:true,zero:true", 0, 0x5A)):
            self.passes(paths.built("errors_lawful"), "fills", fresh, freed, options=options)


class GuardPages(Case):
    def test_reads_are_caught_at_the_instruction(self):
        for case, kind in (("read_after_free", "use_after_free"),
                           ("read_past_the_end", "out_of_bounds")):
            for size in (100, 4096, 32768):
                with self.subTest(case=case, size=size):
                    result, (error,) = self.bug(case, size, GUARDED)
                    self.assertEqual((result.returncode, error["kind"], error["address"]),
                                     (-signal.SIGSEGV, kind, result.stdout.strip()))
                    self.assert_frame(error["caught"], "read_byte", "read")
                    self.assert_frame(error["allocated"], "make_block", "make")

    def test_the_other_checks_still_work(self):
        for case, kind in (("twice_apart", "double_free"), ("interior", "interior_free"),
                           ("one_byte_over", "overflow")):
            _, (error,) = self.bug(case, 100, GUARDED)
            self.assertEqual((error["kind"], error["function"] != "(no stack)"), (kind, True))

    def test_the_programs_handlers_run(self):
        for words, status, said, reports in (
                ("handler read", 7, "handled 11", 1),
                ("handler churn null", 7, "handled 11 at (nil)", 0),
                ("handler churn raise", 7, "handled 11", 0),
                ("handler churn reporter read", 7, "stepped aside\nhandled 11", 1),
                ("churn reporter read", -signal.SIGSEGV, "stepped aside", 1),
                ("churn null", -signal.SIGSEGV, "", 0),
                ("churn raise", -signal.SIGSEGV, "", 0)):
            with self.subTest(words):
                result, errors = self.bug("on_command", 100, GUARDED,
                                          "".join(f"{word} 9\n" for word in words.split()))
                self.assertEqual((result.returncode, len(errors)), (status, reports))
                self.assertIn(said, result.stdout)


class Logs(Case):
    def test_a_log_as_people_have_it(self):
        program = self.folder / "a b+0x1 (c)"
        shutil.copy(paths.built("errors_bugs"), program)
        result, errors = self.bug("twice_apart", 100, program=program)
        self.assert_frame(errors[0]["caught"], "drop_wrongly", "wrongly")
        lines = result.stderr.splitlines()
        for text in ("".join(f"Mar 01 14:05:09 db mariadbd[42]: {line}\n" for line in lines),
                     "\ufeff" + "\r\n".join(lines),
                     "".join(f"{line}\n2025-03-01 0 [Note] #3 of 7\n" for line in lines)):
            (self.folder / "log").write_text(text)
            self.assertEqual(errors_of(self.folder / "log"), errors)

    def test_a_cut_log_and_a_replaced_program(self):
        program = self.folder / "program"
        shutil.copy(paths.built("errors_bugs"), program)
        result, _ = self.bug("twice_apart", 100, program=program)
        shutil.copy(paths.built("errors_lawful"), program)
        text = tally("errors", self.folder / "log").stdout
        self.assertIn("is not the file that was loaded", text)
        self.assertIn("program+0x", text)
        for end in range(0, 400, 13):
            (self.folder / "log").write_text(result.stderr[:end])
            self.assertEqual(len(errors_of(self.folder / "log")), end >= len(HEADLINE))

    def test_sources_that_cannot_know(self):
        packed = self.folder / "error.log.1.gz"
        packed.write_bytes(gzip.compress(self.bug("twice_apart", 100)[0].stderr.encode()))
        for source, phrase in ((packed, "compressed"),
                               (paths.SAMPLES / "snapshot-1.0.tally", "too old"),
                               (paths.SOURCE / "tests/fuzz/seeds/heap_file/jemalloc", "heap file")):
            result = tally("errors", source, check=False)
            self.assertEqual(result.returncode, 1)
            self.assertIn(phrase, result.stderr)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    unittest.main()
