"""tally doctor names the file and the line for this very host. systemd is a shell of that name,
among files that only it sees; tests/guest has the real one."""

import json
import os
import shlex
import shutil
import unittest
from pathlib import Path

from prof.tally.analyse.amounts import MIB, AmountsTest, doctor
from support import paths, run, tally, wait_until
from support.cases import needs_root
from support.overlay import with_files

OURS = "LD_PRELOAD=/usr/lib/libtallymalloc.so"
UNIT = "/usr/lib/systemd/system/mysqld.service"
DROP_INS = "/etc/systemd/system/mysqld.service.d"
SETTINGS = "/etc/sysconfig/mysql"
ORACLE = {UNIT: f"[Unit]\nEnvironment=LD_PRELOAD=no\n[Service]\nEnvironmentFile=-{SETTINGS}\n"}
EDIT = f"Run systemctl edit mysqld, add Environment={OURS} under"


class Launched(AmountsTest):
    def setUp(self):
        super().setUp()
        self.program = shutil.copy(self.program, self.scratch / "mysqld")
        self.runs = 0

    def advice(self, files, preload="", launcher="systemd", before="", arguments=()):
        self.runs += 1
        home = self.scratch / str(self.runs)
        system = with_files(home / "root", files)
        script = f'LD_PRELOAD={shlex.quote(preload)} {before} "$0"; exit'
        self.launch([*system, shutil.copy("/bin/sh", home / launcher), "-c", script, self.program,
                     *arguments], preload=None, env={"INVOCATION_ID": "1"})
        self.child = int(Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text())
        return doctor(self.child)["library"]


class Units(Launched):
    def test_nothing_sets_the_variable(self):
        for settings in {}, {SETTINGS: "#LD_PRELOAD=/old.so\nLD_PRELOAD_NOT=1\n"}:
            self.assertIn(EDIT, self.advice({**ORACLE, **settings}))

    def test_an_environment_file_overrides_the_line_that_was_added(self):
        jemalloc = str(paths.peer("jemalloc"))
        added = {f"{DROP_INS}/override.conf": f"[Service]\nEnvironment={OURS}\n"}
        for line in f"LD_PRELOAD={jemalloc}", f' LD_PRELOAD = "{jemalloc}"\r':
            advice = self.advice({**ORACLE, **added, SETTINGS: f"A=1\n{line}\n"}, jemalloc)
            self.assertIn(f"In {SETTINGS}, make the line {OURS}, because", advice)
            self.assertIn("systemctl restart mysqld", advice)
            self.assertNotIn("systemctl edit", advice)

    def test_ours_comes_second_and_another_preload_is_kept(self):
        both = f"{paths.peer('jemalloc')}:libm.so.6:{paths.LIBRARY}"
        self.assertIn(f"In {SETTINGS}, make the line LD_PRELOAD={paths.LIBRARY}:libm.so.6,",
                      self.advice({**ORACLE, SETTINGS: f"LD_PRELOAD={both}\n"}, both))

    def test_the_last_drop_in_counts(self):
        files = {**ORACLE, f"{DROP_INS}/override.conf": f"[Service]\nEnvironment={OURS}\n"}
        self.assertRegex(self.advice(files), "override.conf has the line.*daemon-reload")
        other = '[Service]\nEnvironment=A=1 \\\n  "LD_PRELOAD=/a b.so"\n'
        self.assertIn(f"In {DROP_INS}/z.conf, make the setting Environment={OURS}",
                      self.advice({**files, f"{DROP_INS}/z.conf": other}))
        self.assertIn(f"Copy {UNIT}.d/z.conf to {DROP_INS}/",
                      self.advice({**files, f"{UNIT}.d/z.conf": other}))
        self.assertIn("override.conf has the line",
                      self.advice({**files, f"{UNIT}.d/z.conf": other, f"{DROP_INS}/z.conf": ""}))

    def test_an_empty_setting_clears_the_earlier_ones(self):
        self.assertIn(EDIT, self.advice({**ORACLE, SETTINGS: "LD_PRELOAD=/old.so\n",
                                         f"{DROP_INS}/a.conf": "[Service]\nEnvironmentFile=\n"}))

    def test_mysqld_safe_with_its_own_option_file_and_percona(self):
        advice = self.advice({"/usr/bin/ps-admin": ""}, launcher="mysqld_safe",
                             arguments=["--defaults-file=/srv/db/my.cnf"])
        self.assertIn("under [mysqld_safe] in /srv/db/my.cnf", advice)
        self.assertIn("loose-jemalloc_profiling=ON", advice)


@needs_root
class Privileges(Launched):
    AS_NOBODY = ["setpriv", "--reuid=65534"]

    def setUp(self):
        super().setUp()
        self.scratch.chmod(0o755)

    def test_a_file_capability(self):
        run([paths.tool("setcap"), "cap_sys_nice=ep", self.program], preload=None)
        library = shutil.copy(paths.LIBRARY, self.scratch)
        lines = f"ExecStartPre=-+/usr/sbin/setcap -r {self.program} and " \
                "AmbientCapabilities=CAP_SYS_NICE under"
        for preload in "", library:
            self.assertIn(lines, self.advice(ORACLE, preload, before=" ".join(self.AS_NOBODY)))
        self.advice({**ORACLE, "/etc/ld.so.preload": library}, before=" ".join(self.AS_NOBODY))
        self.process.stdin.write("threads 1 4096\n")
        self.process.stdout.readline()
        self.assertIn(lines, doctor(self.child)["socket"])

    def test_the_same_user_is_not_told_to_be_that_user(self):
        self.launch([*self.AS_NOBODY, "--inh-caps=+ipc_lock", "--ambient-caps=+ipc_lock",
                     self.program], preload=None)
        for command in "doctor", "top":
            result = run([*self.AS_NOBODY, shutil.copy(paths.TALLY, self.scratch), command,
                          self.pid], preload=None, check=False)
            said = result.stdout + result.stderr
            self.assertIn("holds CAP_IPC_LOCK.", said)
            self.assertIn("as root", said)
            self.assertNotIn("as that user", said)


class Sidecar(unittest.TestCase):
    def test_one_that_finds_nothing_is_told_what_to_share(self):
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        for command in ["ps"], ["doctor", "mysqld"], ["explain", "mysqld"]:
            result = run(["unshare", *as_root, "--net", "--pid", "--fork", "--mount-proc",
                          paths.TALLY, *command], preload=None, check=False)
            self.assertIn("shareProcessNamespace: true", result.stdout + result.stderr)


class LastRun(AmountsTest):
    def record(self):
        self.start(f"record_dir:{self.scratch}/it's kept,history_interval_ms:50")
        self.do("fill", 8, 8 * MIB)
        path = wait_until(lambda: tally("get", self.pid, "tally.history.recording").stdout.strip())

        def is_recorded():
            """An earlier point may have caught the blocks half filled."""
            text = tally("explain", path, "--json", check=False).stdout
            answer = "fill_blocks" in text and json.loads(text)
            return answer and answer["rss"] - answer["categories"]["files"] >= 64 * MIB

        wait_until(is_recorded)
        return doctor(self.pid)["last_run"]

    def test_a_kill_is_told_from_an_exit_and_from_a_neighbour_that_runs(self):
        self.assertEqual(self.record(), "")
        self.assertEqual(self.record(), "")
        self.process.kill()
        self.process.wait()
        line = self.record()
        self.assertRegex(line, "^note: explain_amounts stopped recording")
        explained = run(["sh", "-c", line.partition("run: ")[2]], preload=None,
                        env={"PATH": str(paths.BUILD) + ":/bin"})
        self.assertRegex(explained.stdout, r"Its use was [67]\d\.\d MiB")
        self.process.stdin.close()
        self.process.wait()
        self.assertRegex(self.record(), "^ok: explain_amounts exited by itself")


if __name__ == "__main__":
    unittest.main()
