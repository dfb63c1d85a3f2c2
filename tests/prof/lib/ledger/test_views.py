"""Every view of the ledger, on a program whose statements have exact sizes."""

import contextlib
import json
import re
import tempfile
import time
import unittest
import urllib.request
from pathlib import Path

from prof.lib.history.subject import wait_for_points
from prof.lib.mysql.asking import recording_of
from support import paths, wait_until
from support.browser import Browser
from support.programs import run, running, tally
from support.statement_mix import MIB, statements

REPORT, GIANT = "SELECT a FROM orders WHERE day > ?", "DO `<b>&`"


def brief(rows):
    return [(row["statement"], row["users"], row["runs"], row["median_bytes"] // MIB,
             row["max_bytes"] // MIB, row["at_once_bytes"] // MIB, row["at_once_runs"],
             row["group"]) for row in rows]


ROWS = [(GIANT, ["\x1b[2Jetl"], 1, 64, 64, 64, 1, "sort_for_tenant"),
        (REPORT, ["annabel", "api"], 10, 16, 24, 64, 4, "sort_for_tenant")]


class Views(unittest.TestCase):
    def setUp(self):
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))

    def launch(self, options=""):
        self.program = self.stack.enter_context(running(
            [paths.built("runner")], preload=None,
            options=f"start_threads:true,history_interval_ms:100,record_dir:{self.folder}"
                    + options))
        self.pid = self.program.pid
        wait_until(lambda: tally("get", self.pid, "version", check=False).returncode == 0)

    def start(self, options=""):
        self.launch(options)
        self.order("2 4 16 annabel SELECT a FROM orders WHERE day > 'secret'",
                   "2 1 24 api SELECT a FROM orders WHERE day > 4711",
                   f"1 1 64 \x1b[2Jetl {GIANT}", "20 1 3 api SELECT small")

    def order(self, *lines):
        for line in lines:
            print(line, file=self.program.stdin, flush=True)
            self.assertEqual(self.program.stdout.readline(), "ok\n")

    def export(self, name, *flags):
        tally("export", self.pid, "-f", "recording", "-o", self.folder / name, *flags)
        return self.folder / name

    def test_rows_and_their_stacks(self):
        self.start()
        self.assertEqual(brief(statements(self.pid)), ROWS)
        self.assertEqual([(row["user"], row["runs"], row["statement"])
                          for row in statements(self.pid, "--by", "user")],
                         [("\x1b[2Jetl", 1, GIANT), ("api", 2, REPORT), ("annabel", 8, REPORT)])
        text = tally("statements", self.pid).stdout
        self.assertRegex(text, r"\n +2 +10 +16.0 MiB +24.0 MiB +24.0 MiB +64.0 MiB +annabel, api ")
        self.assertNotRegex(text, "\x1b")
        self.assertIn("held about 24.0 MiB in sort_for_tenant:\n  sort_for_tenant\n  main\n",
                      tally("statements", self.pid, "--row", 2).stdout)
        self.assertRegex(tally("watch", self.pid, "--statements", "--frames", 1).stdout,
                         r"\n +2 +10 .* FROM orders")

    def test_mistakes_are_named(self):
        self.start()
        for status, words, *arguments in (
                (2, "is not a time", "--split", "teatime"),
                (2, "Give one", "--split", "1s", "--base", "x"),
                (1, "nothing before it", "--split", "1h"),
                (1, "outside the history", "--split", "+1h"),
                (1, "needs a time", "--since", "peak"),
                (1, "no row 3", "--row", 3),
                (1, "--with-statements", "--base", self.export("bare")),
                (1, "older tallymalloc", "--base", paths.SAMPLES / "sessions-1.1.tally")):
            result = tally("statements", self.pid, *arguments, check=False)
            self.assertEqual(result.returncode, status, arguments)
            self.assertIn(words, result.stderr)

    def test_against_another_recording(self):
        self.start()
        base = self.export("base", "--with-statements")
        time.sleep(0.1)
        since = f"@{time.time():.3f}"
        time.sleep(0.1)
        self.order("5 1 48 api SELECT a FROM orders WHERE day > 1")
        first = statements(self.pid, "--since", since, "--base", base)[0]
        self.assertEqual((first["statement"], first["change"]), (REPORT, "grew"))
        self.assertEqual((first["runs"], first["before"]["runs"]), (5, 10))
        self.assertEqual({row["change"] for row in statements(base, "--base", base)}, {"noise"})

    def test_a_recording_keeps_up_while_periods_are_merged(self):
        self.start()
        recording = recording_of(self)
        for runs in range(30, 151, 20):
            self.order("20 1 16 api SELECT a FROM orders WHERE day > 1")
            wait_until(lambda: [row["runs"] for row in statements(recording)] == [1, runs])
        live = brief(statements(self.pid))
        self.program.kill()
        self.assertEqual(brief(statements(recording)), live)

    def test_a_recording_that_is_older_than_the_first_session(self):
        self.launch(",history_interval_ms:1000")
        recording = recording_of(self)
        wait_for_points(self.pid, 1)
        self.order("1 1 5 api SELECT a")  # It is over before the next point.
        wait_until(lambda: [row["runs"] for row in statements(recording)] == [1])

    def test_files_to_be_sent_name_nobody(self):
        self.start()
        tally("set", self.pid, "tally.memory_limit", 80 * MIB)
        for form in ("html", "text"):
            tally("report", self.pid, "--format", form, "-o", self.folder / form)
            self.assertIn("Large statements", (self.folder / form).read_text())
        for path in (self.folder / "html", self.folder / "text", self.export("bare")):
            self.assertNotRegex(path.read_bytes(), b"annabel|FROM orders", path.name)
        self.assertEqual(brief(statements(self.folder / "bare")),
                         [(None, [], *row[2:]) for row in ROWS])
        whole = self.export("whole", "--with-statements")
        self.assertEqual(brief(statements(whole)), ROWS)
        self.assertNotRegex(whole.read_bytes(), b"secret|4711")

    def test_statements_off(self):
        self.start(",statements:off")
        self.assertEqual([(row["statement"], row["runs"]) for row in statements(self.pid)],
                         [(None, 11)])
        self.assertEqual(len(statements(self.pid, "--by", "user")), 3)
        self.assertIn("statements:off", tally("statements", self.pid).stdout)
        self.assertNotIn(b"orders", self.export("whole", "--with-statements").read_bytes())

    def test_the_page(self):
        self.start()
        tally("report", self.pid, "--with-statements", "-o", self.folder / "page.html")
        browser = Browser()
        self.addCleanup(browser.close)
        browser.open(self.folder / "page.html")
        self.assertEqual(browser.texts("#statements summary"), ["DO `<b>&`", REPORT])
        self.assertEqual(browser.rows("#statements")[1][1:8], [
            "annabel, api", "sort_for_tenant", "10",
            "16.0 MiB", "24.0 MiB", "24.0 MiB", "64.0 MiB"])
        self.assertEqual(browser.script(
            "document.querySelector('#statements summary').click();"
            "return document.querySelector('#statements li').innerText"), "sort_for_tenant")
        self.assertEqual(browser.messages(), [])

    def metrics(self, *flags):
        with running([paths.TALLY, "serve", self.pid, "--listen", 0, *flags],
                     preload=None) as server:
            with urllib.request.urlopen(server.stdout.readline().split()[-1]) as reply:
                text = reply.read().decode()
        run([paths.tool("promtool"), "check", "metrics"], preload=None, stdin=text)
        return text

    def test_metrics_are_bounded_and_name_a_statement_on_request(self):
        self.start()
        self.order(*(f"1 1 12 api SELECT a FROM t{number}" for number in range(30)))
        text, shape = self.metrics(), statements(self.pid)[1]["id"]
        self.assertEqual(text.count("\ntally_statement_runs_total{"), 20)
        self.assertIn(f'\ntally_statement_runs_total{{shape="{shape}"}} 10\n', text)
        self.assertIn(f'\ntally_statement_max_bytes{{shape="{shape}"}} {24 * MIB}\n', text)
        self.assertNotIn("orders", text)
        self.assertIn(f'statement="{REPORT}"', self.metrics("--with-statements"))
        page = (paths.SOURCE / "docs/reference/metrics.md").read_text()
        for name in re.findall(r"(?m)^tally_statement\w+", text):
            self.assertIn(f"`{name}`", page)

    def test_stored_recordings(self):
        self.assertEqual(brief(statements(paths.SAMPLES / "statements-1.2.tally")), ROWS)
        for name in ("killed-1.0.tally", "sessions-1.1.tally"):
            old = json.loads(tally("statements", paths.SAMPLES / name, "--json").stdout)
            self.assertEqual((old["known"], old["statements"]), (False, []))
            self.assertIn("older tallymalloc", " ".join(old["notes"]))


if __name__ == "__main__":
    unittest.main()
