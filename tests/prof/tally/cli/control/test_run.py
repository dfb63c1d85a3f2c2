"""tally run: the program's streams, signals and status, the summary and the recording."""

import os
import pty
import signal
import subprocess
import unittest

from prof.lib.socket.subjects import MIB, OWNER, STRANGER, SubjectTest, as_user, only_child
from support import environment, run, wait_until
from support.programs import DEADLINE, suspend


class Run(SubjectTest):
    def setUp(self):
        self.here, self.temporary = self.scratch(), self.scratch()
        self.variables = {"TMPDIR": str(self.temporary)}

    def run_to_end(self, *words, stdin="", env=None):
        return self.tally("run", *words, stdin=stdin, check=False, cwd=self.here,
                          env={**self.variables, **(env or {})})

    def launch(self, *words, **more):
        return self.spawn([self.command, "run", *words], cwd=self.here, stderr=subprocess.PIPE,
                          env=environment(None, env=self.variables), **more)

    def peak(self, recording):
        return self.json("top", recording, "--at", "peak")["sites"][0]

    def test_records_a_small_program_and_sums_it_up(self):
        result = self.run_to_end("--", self.program, stdin=f"hold 1 {20 * MIB}\ndrop\nexit 7\n")
        self.assertEqual((result.returncode, result.stdout), (7, "0\n0\n"), result.stderr)
        self.assertRegex(result.stderr, r"exited with status 7\.\n.* peaked at 2[01]\.\d MiB")
        self.assertRegex(result.stderr, r"20.0 MiB .* hold_blocks")
        recording, = self.here.iterdir()
        self.assertRegex(recording.name, rf"{self.name}\.\d+\.tally")
        self.assertIn(recording.name, result.stderr)
        peak = self.peak(recording)
        self.assertEqual((peak["function"], peak["bytes"]), ("hold_blocks", 20 * MIB))
        self.assertEqual(os.listdir(self.temporary), [])

    def test_socket_is_there_at_once_and_options_arrive(self):
        self.variables["TALLY_CONF"] = "lg_prof_sample:5,prof_accum:true"
        pid = self.launch("--options", "lg_prof_sample:6", "--", self.program).do("pid")
        self.assertEqual([self.tally("get", pid, name).stdout
                          for name in ("opt.lg_prof_sample", "opt.prof_accum")], ["6\n", "true\n"])

    def test_signals_are_passed_on_and_death_is_too(self):
        for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP):
            subject = self.launch("--", self.program)
            subject.do("pid")
            subject.process.send_signal(number)
            self.assertEqual(subject.process.wait(DEADLINE), -number)
            self.assertIn(f"by signal {number.value} ", subject.process.communicate()[1])

    def test_program_may_handle_a_signal(self):
        subject = self.launch("--", "sh", "-c", "trap 'exit 42' TERM; echo 0; read -r line")
        subject.process.stdout.readline()
        subject.process.terminate()
        self.assertEqual(subject.process.wait(DEADLINE), 42)

    def test_key_at_the_terminal_arrives_once(self):
        master, slave = pty.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, slave)
        count = ("import signal; s = {signal.SIGINT, signal.SIGRTMIN}\n"
                 "signal.pthread_sigmask(signal.SIG_BLOCK, s); print(0, flush=True)\n"
                 "for _ in 1, 2: print(int(signal.sigwait(s)), flush=True)")
        subject = self.launch("--", "python3", "-c", count, start_new_session=True,
                              preexec_fn=lambda: open(os.ttyname(slave), "r+b", 0).close())
        subject.process.stdout.readline()
        suspend(subject.process.pid)
        os.write(master, b"\x03")
        self.assertEqual(int(subject.process.stdout.readline()), signal.SIGINT)
        subject.process.send_signal(signal.SIGRTMIN)
        subject.process.send_signal(signal.SIGCONT)
        self.assertEqual(int(subject.process.stdout.readline()), signal.SIGRTMIN)
        self.assertEqual(subject.process.wait(DEADLINE), 0)

    def test_killed_program_leaves_its_recording(self):
        folder = self.here / "a folder, kept"
        subject = self.launch("-o", "out", "--record-dir", folder.name, "--", self.program)
        # The new user may not write to that folder, so the file must be open by then.
        wait_until(lambda: any(folder.glob("*.tally")), "the recording")
        subject.do("user", OWNER)
        subject.do("hold", 1, 20 * MIB)
        wait_until(lambda: any("hold_blocks" in self.tally("top", path, check=False).stdout
                               for path in folder.glob("*.tally")), "a point on disk")
        os.kill(only_child(subject.pid), signal.SIGKILL)
        self.assertEqual(subject.process.wait(DEADLINE), -signal.SIGKILL)
        self.assertIn("hold_blocks", self.owners(self.here / "out"))
        self.assertEqual(len(list(folder.glob("*.tally"))), 1)

    def test_launcher_gives_way_to_the_largest_process(self):
        result = self.run_to_end("-o", "out", "--", "bash", "-c", f"{self.program}; exit 3",
                                 stdin=f"hold 1 {20 * MIB}\n")
        self.assertEqual(result.returncode, 3)
        self.assertEqual(self.peak(self.here / "out")["function"], "hold_blocks")
        self.assertIn(f"processes are in {self.temporary}", result.stderr)

    def test_child_that_becomes_another_user_is_recorded(self):
        script = f"import os; os.setuid({OWNER}); os.spawnl(os.P_WAIT, '{self.program}', 'child')"
        result = self.run_to_end("-o", "out", "--", "/usr/bin/python3", "-c", script,
                                 stdin=f"hold 1 {20 * MIB}\n")
        self.assertRegex(result.stderr, r"and held 2[01]\.\d MiB at its exit")
        self.assertEqual(self.peak(self.here / "out")["function"], "hold_blocks")
        wrapper, = self.temporary.iterdir()
        self.assertNotEqual(run([*as_user(STRANGER), "ls", wrapper], preload=None,
                                check=False).returncode, 0)

    def test_launchers_that_must_have_one_thread(self):
        result = self.run_to_end("-o", "out", "--options", "start_threads:false", "--",
                                 *as_user(OWNER), "unshare", "--map-current-user", self.program,
                                 stdin=f"hold 1 {40 * MIB}\n")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(self.peak(self.here / "out")["function"], "hold_blocks")

    def test_output_that_cannot_be_written_loses_nothing(self):
        result = self.run_to_end("-o", "missing/out", "--", self.program,
                                 stdin=f"hold 1 {20 * MIB}\n")
        kept, = self.temporary.glob("*/*/*.tally")
        self.assertEqual(result.returncode, 0)
        self.assertIn("missing/out", result.stderr)
        self.assertIn(str(kept), result.stderr)

    def test_program_that_never_ran(self):
        for words, status, phrase in ((["--", "./absent"], 127, "cannot run ./absent"),
                                      (["--", self.folder], 126, "cannot run"),
                                      (["--library", "absent", "--", "true"], 125, "--library"),
                                      ([], 2, "after --")):
            result = self.run_to_end(*words)
            self.assertEqual(result.returncode, status)
            self.assertIn(phrase, result.stderr)
            self.assertEqual(os.listdir(self.temporary), [])
        result = self.run_to_end("--", "true", env={"TMPDIR": "absent"})
        self.assertEqual(result.returncode, 125)
        self.assertIn("--record-dir", result.stderr)

    def test_signal_state_is_inherited_as_it_was(self):
        show = ["grep", "^SigIgn", "/proc/self/status"]
        ignoring = ["env", "--ignore-signal=CHLD,HUP"]
        direct = subprocess.run([*ignoring, *show], capture_output=True, text=True).stdout
        through = self.tally("run", "--", *show, prefix=ignoring, cwd=self.here, env=self.variables)
        self.assertEqual(through.stdout, direct)


if __name__ == "__main__":
    unittest.main()
