"""Who is admitted, and how tally knows that it has reached the process it meant."""

import contextlib
import ctypes
import os
import shutil
import socket
import threading
import unittest

from prof.format import wire
from prof.lib.socket.subjects import (MIB, NOBODY, OWNER, STRANGER, SubjectTest, as_user,
                                      socket_thread)
from support import paths, run, thread_names, wait_until

CONTAINER = ["--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
PR_SET_NAME = 15


class Users(SubjectTest):
    def assert_refused(self, pid, user):
        self.assert_fails(["get", pid, "version"], "not permitted", user=user)

    def test_root_and_the_owner_only(self):
        pid = self.start(prefix=as_user(OWNER)).pid
        self.assert_answers(pid)
        self.assert_answers(pid, user=OWNER)
        self.assert_fails(["set", pid, "prof.active", "false"], "not permitted", user=STRANGER)
        self.assertEqual(self.tally("get", pid, "prof.active").stdout, "true\n")

    def test_the_process_itself_refuses(self):
        pid = self.start().pid
        os.seteuid(STRANGER)
        try:
            client = wire.connect(pid)
        finally:
            os.seteuid(0)
        with client:
            kinds = [record.kind for record in wire.parse(wire.read_all(client))]
        self.assertEqual(kinds, [wire.ERROR, wire.END])

    def test_follows_setuid(self):
        subject = self.start()
        self.assert_refused(subject.pid, OWNER)
        self.assertEqual(subject.do("user", OWNER), 0)
        subject.do("hold", 1, 16 * MIB)
        self.assertIn("hold_blocks", self.owners(subject.pid, user=OWNER))
        self.assert_answers(subject.pid)
        self.assert_refused(subject.pid, STRANGER)

    def test_borrowed_effective_user_is_not_admitted(self):
        subject = self.start()
        self.assertEqual(subject.do("user", OWNER, 1), 0)
        self.assert_refused(subject.pid, OWNER)

    def test_nobody_is_a_user_like_any_other_on_the_host(self):
        self.assert_answers(self.start(prefix=as_user(NOBODY)).pid, user=NOBODY)

    def test_unmapped_user_does_not_pass_for_the_owner(self):
        """Inside, both the process and every unmapped user have the id 65534."""
        for mapping in ([], [f"--map-user={NOBODY}"]):
            pid = self.start(prefix=[*as_user(OWNER), "unshare", "--user", *mapping]).pid
            self.assert_refused(pid, STRANGER)

    def test_off_in_setuid_and_setcap_programs(self):
        linked = self.scratch() / "linked"
        run(["cc", "-D_GNU_SOURCE", f"-I{paths.SOURCE}", "-pthread", "-o", linked,
             paths.SOURCE / "tests/prof/lib/socket/subject.c", self.library,
             f"-Wl,-rpath,{self.folder}"],
            preload=None)
        for grant in (["true"], ["chmod", "u+s"], ["setcap", "cap_ipc_lock=ep"]):
            with self.subTest(grant[0]):
                program = shutil.copy(linked, linked.with_name(grant[0]))
                run([paths.tool(grant[0]), *grant[1:], program], preload=None)
                subject = self.start(prefix=as_user(OWNER), program=program, preload=False)
                subject.do("thread", 64)
                wait_until(lambda: len(thread_names(subject.pid)) > 1, "our other threads")
                if grant == ["true"]:
                    self.assert_answers(subject.pid)
                    continue
                self.assert_fails(["get", subject.pid], "socket is off", "setuid or setcap")
                self.assertIsNone(socket_thread(subject.pid))
                self.assertEqual(wire.names(subject.pid), [])


class Containers(SubjectTest):
    def test_from_the_host(self):
        subjects = [self.start(prefix=["unshare", *CONTAINER]) for _ in range(2)]
        for size, subject in enumerate(subjects, 16):
            self.assertEqual(subject.do("pid"), 1)
            subject.do("hold", 1, size * MIB)
        for size, subject in enumerate(subjects, 16):
            self.assertAlmostEqual(self.owners(subject.pid)["hold_blocks"]["bytes"], size * MIB,
                                   delta=MIB * 0.9)
        self.assert_fails(["get", subjects[0].pid], "not permitted", "container", user=STRANGER)

    def test_two_first_processes_on_the_network_of_the_host(self):
        for rate in (10, 11):
            pid = self.start(f"lg_prof_sample:{rate}", prefix=["unshare", *CONTAINER[1:]]).pid
            self.assertEqual(self.tally("get", pid, "opt.lg_prof_sample").stdout, f"{rate}\n")

    def test_rootless_container(self):
        for spaces in (CONTAINER, []):
            pid = self.start(prefix=[*as_user(OWNER), "unshare", "--map-root-user", *spaces]).pid
            self.assert_answers(pid)
            self.assert_answers(pid, user=OWNER)
            self.assert_fails(["get", pid], "not permitted", user=STRANGER)

    def test_without_proc_inside(self):
        hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "sh"]
        subject = self.start(prefix=hide)
        subject.do("hold", 1, 16 * MIB)
        self.assertIn("hold_blocks", self.owners(subject.pid))


class Identity(SubjectTest):
    def listen(self, pid, suffix, backlog=8):
        listener = socket.socket(socket.AF_UNIX)
        self.addCleanup(listener.close)
        listener.bind(f"\0tallymalloc.{pid}{suffix}")
        listener.listen(backlog)
        return listener

    def test_names_taken_first_neither_block_nor_deceive(self):
        subject = self.start(threads=False)
        suffixes = ["", *(f".{number:016x}" for number in range(100))]
        decoys = [self.listen(subject.pid, suffix) for suffix in suffixes]
        full = self.listen(subject.pid, ".full", 0)
        with socket.socket(socket.AF_UNIX) as filler:
            filler.connect(full.getsockname())
            subject.earn_threads()
            self.assert_answers(subject.pid)
        for decoy in decoys:
            decoy.setblocking(False)
            try:
                with decoy.accept()[0] as visitor:
                    self.assertEqual(visitor.recv(1), b"")
            except BlockingIOError:
                pass

    def test_name_is_random(self):
        pids = [self.start().pid for _ in range(2)]
        names = [wait_until(lambda: wire.names(pid))[0] for pid in pids]
        self.assertNotEqual(*(name.split(b".")[2] for name in names))

    def ask_mock(self, answer, *phrases):
        """Has this process pose as one on the library, and answer with `answer(connection)`."""
        listener = self.listen(os.getpid(), ".mock")
        listener.settimeout(0.05)
        named, done = threading.Event(), threading.Event()

        def serve():
            ctypes.CDLL(None).prctl(PR_SET_NAME, b"tally_socket")
            named.set()
            while not done.is_set():  # Any `tally ps` on the machine connects too.
                with contextlib.suppress(OSError), listener.accept()[0] as connection:
                    if connection.recv(8192):
                        answer(connection)

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        named.wait()
        try:
            self.assert_fails(["get", os.getpid()], *phrases)
        finally:
            done.set()
            thread.join()
            listener.close()

    def test_answer_from_another_process_is_refused(self):
        def delegate(connection):
            child = os.fork()
            if child == 0:
                os.write(connection.fileno(), wire.header() + wire.record(wire.END))
                os._exit(0)
            os.waitpid(child, 0)

        self.ask_mock(delegate, "another process")

    def test_bad_answers_are_named(self):
        value = wire.header() + wire.record(wire.VALUE, "name", "value")
        hostile = wire.header() + wire.record(wire.ERROR, 2, "\033[2J") + wire.record(wire.END)
        for reply, phrase in ((b"", "hung up"), (value, "hung up"), (hostile, "\\x1b[2J"),
                              (wire.header(2), "version 2"), (b"HTTP/1.1 200 OK", "not in")):
            with self.subTest(phrase):
                self.ask_mock(lambda connection: connection.sendall(reply), phrase)


if __name__ == "__main__":
    unittest.main()
