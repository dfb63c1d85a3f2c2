"""Debian's MariaDB under its own unit: as it comes, hardened, and confined by AppArmor."""

import re
import shutil
from pathlib import Path

from guest.machine import (EXAMPLES, HARDENING, MANUAL, Step, doctor, drop_in, fetch_metrics,
                           follow, journal, restart, sh, sql, sysbench, unit_property)

PRELOAD = "LD_PRELOAD=/usr/lib/libtallymalloc.so"
CAP_SYS_NICE = 23


class Systemd(Step):
    def ask_everything(self):
        """The server must be the same process afterwards."""
        pid = unit_property("MainPID")
        sysbench()
        self.assertIn("mariadbd", follow("sudo tally ps"))
        self.assertIn("0 problems, 0 warnings",
                      follow("sudo tally doctor mysqld", mysqld="mariadbd"))
        self.assertIn("InnoDB", follow("sudo tally explain mysqld", mysqld="mariadbd"))
        self.assert_explains()
        self.assert_explains("sudo -u mysql tally explain mariadbd")
        for command in "top", "leaks", "sessions", "purge", "report -o /tmp/page.html":
            sh(f"tally {command} mariadbd")
        self.assertEqual(unit_property("MainPID"), pid)

    def test_doctor_leads_from_the_stock_unit_to_the_library(self):
        restart()
        self.assertIn(f"systemctl edit mariadb, add Environment={PRELOAD}", doctor("library"))
        self.assertRegex(sh("sudo -u mysql tally doctor mariadbd", check=False),
                         r"(?s)run as root: tally doctor.*holds CAP_IPC_LOCK")

        # As in Oracle's and Percona's packages, where such a file is the usual place for jemalloc.
        settings = Path("/etc/default/mariadb-environment")
        settings.write_text("LD_PRELOAD=\n")
        drop_in("vendor", f"EnvironmentFile=-{settings}")
        drop_in("override", f"Environment={PRELOAD}")
        restart()
        self.assertIn(f"In {settings}, make the line {PRELOAD}", doctor("library"))
        settings.write_text(f"{PRELOAD}\n")
        sh(re.search(r"systemctl daemon-reload && systemctl restart \w+", doctor("library"))[0])
        self.assertRegex(doctor("library"), "^ok: ")
        self.ask_everything()

    def test_the_way_round_a_file_capability_outlasts_an_update(self):
        """Fedora's and RHEL's package gives the server one, and gives it again at each update."""
        update = "setcap cap_sys_nice=ep /usr/sbin/mariadbd"
        self.addCleanup(sh, "setcap -r /usr/sbin/mariadbd", check=False)
        sh(update)
        self.add_the_example()
        restart()
        advice = doctor("library")
        lines = re.search(r"add (ExecStartPre=.*) and (AmbientCapabilities=\w+) under", advice)
        self.assertTrue(lines, advice)
        drop_in("override", "\n".join(lines.groups()))
        for _ in range(2):
            sh(update)
            restart()
            self.assertRegex(doctor("library"), "^ok: ")
        status = Path(f"/proc/{unit_property('MainPID')}/status").read_text()
        self.assertTrue(int(re.search(r"CapEff:\t(\w+)", status)[1], 16) >> CAP_SYS_NICE & 1)

    def test_hardened_with_the_unit_of_tally_serve(self):
        self.add_the_example()
        drop_in("hardening", HARDENING)
        restart()
        self.assertRegex(doctor("sandbox"), "^ok: ")
        self.ask_everything()
        self.assertTrue(list(Path("/var/lib/tallymalloc").glob("mariadbd.*.tally")))

        self.addCleanup(sh, "systemctl disable --now tally-serve@mariadbd")
        follow("sudo systemctl enable --now tally-serve@mysqld", MANUAL / "fleet.md",
               mysqld="mariadbd")
        self.assertIn('group="InnoDB buffer pool"', fetch_metrics())
        restart()
        self.assertIn(f"tally_process_id {unit_property('MainPID')}\n", fetch_metrics())
        self.assertEqual(unit_property("NRestarts", "tally-serve@mariadbd"), "0")
        self.assertRegex(doctor("last_run"), "^ok: .*exited")

    def test_hardened_and_confined_by_apparmor(self):
        profile = "/etc/apparmor.d/usr.sbin.mariadbd"
        local = Path("/etc/apparmor.d/local/usr.sbin.mariadbd")
        shutil.copy(Path(__file__).with_name("apparmor_profile"), profile)
        local.write_text("")
        sh(f"apparmor_parser --replace {profile} && sysctl kernel.printk_ratelimit=0")
        self.addCleanup(sh, f"apparmor_parser --remove {profile}")
        self.add_the_example()
        drop_in("hardening", HARDENING)
        restart()
        self.assertIn("tallymalloc", sql("SELECT @@version_malloc_library")[0][0])
        self.assertIn("examples/apparmor", doctor("sandbox"))
        sh("systemctl stop mariadb")

        before = len(re.findall(".*DENIED.*", sh("dmesg")))
        self.assertGreater(before, 0)
        local.write_text((EXAMPLES / "apparmor").read_text())
        follow("apparmor_parser --replace /etc/apparmor.d/usr.sbin.mysqld", EXAMPLES / "apparmor",
               mysqld="mariadbd")
        restart()
        self.assertEqual(Path(f"/proc/{unit_property('MainPID')}/attr/current").read_text(),
                         "mariadbd (enforce)\n")
        self.assertEqual(re.findall(".*DENIED.*", sh("dmesg"))[before:], [])
        self.ask_everything()
        self.assertEqual(re.findall(".*DENIED.*", sh("dmesg"))[before:], [])
        self.assertNotIn("tallymalloc:", journal().rpartition("Starting mariadb.service")[2])
