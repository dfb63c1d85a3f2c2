"""The option drop_zero_pages, judged by the kernel's page tables."""

import os
import re
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from prof.tally.analyse.amounts import MIB, AmountsTest, doctor, explain
from support import Server, memory_status, paths, run, tally, wait_until
from support.cases import CaseTest, needs_root
from system.hosts.filters import allowed_everywhere, confined
from system.hosts.test_seccomp import LIBC_NEEDS

SETTING = Path("/sys/kernel/mm/transparent_hugepage/enabled")
NOBODY = 65534


def need_kernel():
    version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    if (version < (6, 12) or os.sysconf("SC_PAGESIZE") != 4096 or not SETTING.exists()
            or "[never]" in SETTING.read_text()):
        raise paths.missing("a kernel that drops pages of zeros",
                            "That needs Linux 6.12, with transparent huge pages.")


def get(pid, name):
    value = tally("get", pid, f"tally.zero_pages.{name}").stdout.strip()
    return int(value) if value.isdigit() else value


def await_looks(pid, count):
    last = get(pid, "looks") + 1 + count
    wait_until(lambda: get(pid, "looks") >= last, "the looks", interval=0.3)


def side_by_side(function, items):
    """The cases mostly wait for the next look."""
    with ThreadPoolExecutor(len(items)) as pool:
        return dict(zip(items, pool.map(function, items)))


def play(*words, prefix=(), **how):
    """In the build's folder, since /tmp may be one that has no direct I/O."""
    with tempfile.TemporaryDirectory(dir=paths.BUILD) as folder:
        command = [*prefix, paths.built("zeros_server"), *words]
        return run(command, cwd=folder, **how).stdout.strip()


class Start(CaseTest):
    def test_cases(self):
        self.all_pass(paths.built("zeros_server"))

    def test_under_a_filter_that_kills(self):
        self.passes(*confined(allowed_everywhere() | LIBC_NEEDS), paths.built("zeros_server"),
                    "what_is_cleared_at_the_start_stays_out_of_rss")

    def test_the_option_switches_it_off(self):
        with self.assertRaisesRegex(AssertionError, "own_bytes"):
            play("what_is_cleared_at_the_start_stays_out_of_rss", options="drop_zero_pages:false")

    def test_no_write_is_lost(self):
        for writer in "writer", "sharing_process", "signal_handler", "direct_io", "pinned_pages":
            with self.subTest(writer):
                self.assertEqual(play(f"start_and_{writer}"), "kept")
                self.assertEqual(play(f"start_and_{writer}", "control"), "lost")


class Job(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        need_kernel()

    def test_no_write_is_lost(self):
        writers = "writer", "direct_io", "fork", "pinned_pages"
        cases = *writers, "free", "fork_in_realloc"
        self.assertEqual(side_by_side(lambda name: play(f"job_and_{name}"), cases),
                         dict.fromkeys(cases, "kept"))
        for writer in writers:
            with self.subTest(writer):
                self.assertEqual(play(f"job_and_{writer}", "control"), "lost")

    def test_what_is_dropped_and_what_stands_in_the_way(self):
        def behind(obstacle):
            return {"preload": f"{paths.LIBRARY} {paths.built('libhuge_obstacles.so')}",
                    "env": {"OBSTACLE": obstacle}}

        cases = {
            "once": (["zeros_go_once_and_the_pool_stays"], {}, ""),
            "plain": (["outcome"], {}, "on 0"),
            "no profiler": (["outcome"], {"options": "prof:false"}, "on 0"),
            "huge pages": (["outcome", "huge"], {"options": "huge_pages:true"}, "on 0"),
            "filter": (["outcome"], {"prefix": confined(allowed_everywhere() | LIBC_NEEDS)},
                       "on 0"),
            "off": (["outcome"], {"options": "drop_zero_pages:false"}, "off 16"),
            "thp:never": (["outcome"], {"options": "thp:never"}, "thp 16"),
            "thp:always": (["outcome", "huge"], {"options": "thp:always"}, "thp 16"),
            "limit": (["outcome"], {"options": "memory_limit:24M"}, "pressure 16"),
            "launcher": (["outcome"], behind("disabled"), "disabled 16"),
            "no collapse": (["outcome"], behind("old_kernel"), "old_kernel 16"),
            "no split": (["outcome"], behind("no_split"), "old_kernel 16"),
            "no huge page": (["outcome"], behind("no_huge_page"), "no_memory 16"),
            **({"locked": (["outcome", "lock"], {}, "locked 16")} if os.geteuid() == 0 else {}),
        }
        self.assertEqual(side_by_side(lambda name: play(*cases[name][0], **cases[name][1]), cases),
                         {name: case[2] for name, case in cases.items()})


class Explain(AmountsTest):
    def check(self, *words, prefix=(), options="", dropped=64):
        self.launch([*prefix, paths.built("zeros_server"), "serve", *words], options=options)
        wait_until(lambda: tally("get", self.pid, "version", check=False).returncode == 0)
        wait_until(lambda: get(self.pid, "looks") >= 2, "the looks", interval=0.3)
        # A busy kernel may refuse a collapse or a split, which a later look then repeats.
        wait_until(lambda: get(self.pid, "saved_bytes") / MIB > dropped - 0.1, "the last pages",
                   interval=0.3)
        for saved in dropped, dropped - dropped // 8:
            answer = explain(self.pid)
            self.assertLess(abs(answer["categories"]["unexplained"]), answer["rss"] / 100)
            self.assertAlmostEqual(answer["zero_pages_dropped"] / MIB, saved, delta=0.1)
            self.assertAlmostEqual(answer["categories"]["heap_live"] / MIB, 96 - saved, delta=0.5)
            self.process.stdin.write("\n")
            self.process.stdout.readline()

    def test_it_counts_neither_the_shared_page_nor_a_page_that_is_back(self):
        need_kernel()
        self.check()
        self.assertRegex(tally("explain", self.pid).stdout, r"48.0 MiB of pages of zeros")
        self.assertRegex(doctor(self.pid)["zero_pages"], r"^ok: 48.0 MiB .* comes back")

    def test_under_a_filter(self):
        need_kernel()
        self.check(prefix=confined(allowed_everywhere() | LIBC_NEEDS))

    @needs_root
    def test_after_a_change_of_user(self):
        need_kernel()
        self.check(NOBODY)

    def test_doctor_says_what_an_obstacle_costs(self):
        self.check(options="thp:never", dropped=32)
        self.assertRegex(doctor(self.pid)["zero_pages"],
                         r"^note: 3\d.\d MiB of pages of zeros stay .*(thp|kernel).*\nok: 24.0 MiB")

    def test_other_programs_are_left_alone(self):
        self.start()
        self.assertEqual((get(self.pid, "state"), get(self.pid, "looks")), ("not_server", 0))
        self.assertEqual(doctor(self.pid)["zero_pages"], "")


class MySql(unittest.TestCase):
    KIND = "mysql"
    # Of the anonymous RSS without the option: when it takes queries, and once the job has looked.
    SHARES = 0.70, 0.55

    def test_it_needs_half_and_keeps_its_data(self):
        need_kernel()
        with Server(self.KIND, options="drop_zero_pages:false") as server:
            server.sysbench_prepare(tables=1, rows=2000)
            checksum = server.sql("CHECKSUM TABLE sbtest1")
            server.stop()
            tally("purge", server.start().pid)
            full = memory_status(server.pid)
            server.stop()

            server.options = ""
            tally("purge", server.start().pid)
            self.assertLess(memory_status(server.pid)["RssAnon"], self.SHARES[0] * full["RssAnon"])
            await_looks(server.pid, 2)
            tally("purge", server.pid)
            now = memory_status(server.pid)
            self.assertLess(now["RssAnon"], self.SHARES[1] * full["RssAnon"])
            self.assertLess(now["VmHWM"], 0.8 * full["VmHWM"])
            answer = explain(server.pid)
            self.assertLess(abs(answer["categories"]["unexplained"]), answer["rss"] / 100)
            self.assertAlmostEqual(answer["zero_pages_dropped"], full["RssAnon"] - now["RssAnon"],
                                   delta=full["RssAnon"] / 20)
            self.assertEqual(server.sql("CHECKSUM TABLE sbtest1"), checksum)
            server.sysbench_run(threads=4, transactions=200)
            self.assertEqual(server.sql("CHECK TABLE sbtest1")[0][3], "OK")


class MariaDb(MySql):
    KIND = "mariadb"
    SHARES = 0.60, 0.60


if __name__ == "__main__":
    unittest.main()
