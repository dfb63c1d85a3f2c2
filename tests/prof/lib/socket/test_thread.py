"""The program cannot tell that the socket's thread is there."""

import fcntl
import os
import re
import signal
import subprocess
import time
import unittest
from pathlib import Path

from prof.format import wire
from prof.lib.socket.subjects import (CLOSE_RANGE, GETRANDOM, SIGNALFD, SOCKET, UNSHARE,
                                      SubjectTest, socket_thread)
from support import wait_until
from support.programs import DEADLINE

# Past the number to which our descriptors move in a shared table.
REUSED = 800


def wakes(task):
    return sum(map(int, re.findall(r"ctxt_switches:\s+(\d+)", (task / "status").read_text())))


def is_asleep(task):
    return "State:\tS" in (task / "status").read_text()


class AnyKernel:
    """What holds whichever calls are `refused`."""

    refused = 0

    def start_refusing(self, before=(), **more):
        subject = self.start(threads=False, **more)
        subject.do("refuse", self.refused)
        for command in before:
            self.assertEqual(subject.do(*command), 0)
        subject.earn_threads()
        self.assert_answers(subject.pid)
        return subject

    def test_keeps_no_pipe_open(self):
        reader, writer = os.pipe()
        self.addCleanup(os.close, reader)
        high = fcntl.fcntl(writer, fcntl.F_DUPFD, 700)
        subject = self.start_refusing(pass_fds=[writer, high])
        for number in (writer, high):
            os.close(number)
            subject.do("close", number)
        os.set_blocking(reader, False)
        self.assertEqual(os.read(reader, 1), b"")

    def test_releases_no_file_lock(self):
        with open(self.scratch() / "lock", "w") as file:
            self.start_refusing([("lock", file.fileno())], pass_fds=[file.fileno()])
            with self.assertRaises(OSError):
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def test_reused_descriptors_are_left_alone(self):
        subject = self.start_refusing()
        subject.do("reuse", REUSED)
        wait_until(lambda: self.tally("get", subject.pid, "version", check=False).returncode == 0)
        self.assertEqual(subject.do("untouched", REUSED), 1)
        task = socket_thread(subject.pid)
        wait_until(lambda: all(is_asleep(task) for _ in range(50)), "the thread to sleep")

    def test_child_inherits_nothing_and_gets_its_own(self):
        subject = self.start_refusing()
        parent = subject.pid
        with wire.connect(parent):
            self.assert_answers(parent)
            subject.pid = subject.do("fork")
        self.assertEqual(subject.do("descriptors"), 3)
        subject.earn_threads()
        self.tally("set", subject.pid, "prof.active", "false")
        self.assertEqual([self.tally("get", pid, "prof.active").stdout
                          for pid in (parent, subject.pid)], ["true\n", "false\n"])

    def test_process_ends_with_its_last_thread(self):
        subject = self.start_refusing()
        subject.do("end", 1)
        wait_until(lambda: "State:\tZ" in Path(f"/proc/{subject.pid}/status").read_text())
        subject.do("hold", 1, 64)
        self.assert_answers(subject.pid)
        with wire.connect(subject.pid):
            self.assertEqual(subject.do("end", 0), 0)
            self.assertEqual(subject.process.wait(DEADLINE), 0)


class PrivateTable(AnyKernel, SubjectTest):
    def test_program_sees_no_descriptor(self):
        subject = self.start_refusing()
        with wire.connect(subject.pid):
            self.assert_answers(subject.pid)
            self.assertEqual(subject.do("descriptors"), 3)


class PrivateTableOnOldKernel(PrivateTable):
    refused = CLOSE_RANGE | GETRANDOM | SIGNALFD


class SharedTable(AnyKernel, SubjectTest):
    refused = CLOSE_RANGE | UNSHARE

    def test_low_numbers_stay_free(self):
        """A file that a job has just opened has a low number for a moment."""
        folder = f"/proc/{self.start_refusing().pid}/fd"
        wait_until(lambda: sorted(map(int, os.listdir(folder)))[3] >= 768, "a high number")


class Quiet(SubjectTest):
    def test_idle_thread_never_wakes(self):
        subject = self.start()
        self.assert_answers(subject.pid)
        task = socket_thread(subject.pid)
        wait_until(lambda: len(os.listdir(task / "fd")) == 5 and is_asleep(task))

        def stays_asleep():
            before = wakes(task)
            time.sleep(2.5)
            return wakes(task) == before

        # Another test's `tally ps` may visit it meanwhile.
        wait_until(stays_asleep, "2.5 s without a wake")

    def test_signal_that_stops_it_is_not_stolen(self):
        subject = self.start()
        self.assertEqual(subject.do("pending", signal.SIGURG.value), 1)
        self.assert_answers(subject.pid)
        task = socket_thread(subject.pid)
        wait_until(lambda: all(is_asleep(task) for _ in range(50)), "the thread to sleep")
        self.assertEqual(subject.do("pending", signal.SIGURG.value, 1), 1)
        subject.do("end", 0)
        self.assertEqual(subject.process.wait(DEADLINE), 0)

    def test_without_sockets_it_warns_only_if_asked_for(self):
        for options, warned in (("", False), ("control:true", True)):
            subject = self.start(options, threads=False, stderr=subprocess.PIPE)
            subject.do("refuse", SOCKET)
            subject.do("thread", 64)
            self.assert_fails(["get", subject.pid], "socket is off")
            errors = subject.process.communicate()[1]
            self.assertEqual((subject.process.returncode, "socket" in errors), (0, warned))


if __name__ == "__main__":
    unittest.main()
