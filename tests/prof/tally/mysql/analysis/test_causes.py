"""How top, explain and leaks show a server's groups, on a stripped MariaDB."""

import itertools
import json
import shutil
import tempfile
import time
import unittest
import zlib
from pathlib import Path

from prof.lib.history.subject import wait_for_points
from prof.tally.mysql.analysis.replaying import MIB, explain
from support import Server, paths, tally, wait_until

INTERVAL = 0.02


def ask(*words):
    return json.loads(tally(*words, "--json").stdout)


def group(answer, name, kind="heap"):
    found, = (each for each in answer["groups"] if (each["name"], each["kind"]) == (name, kind))
    return found


class Causes(unittest.TestCase):
    def start(self, kind="mariadb", **arguments):
        server = Server(kind, options="lg_prof_sample:16", **arguments).start()
        self.addCleanup(server.close)
        self.addCleanup(server.kill)
        return server

    def scratch(self):
        folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, folder)
        return folder

    def fill(self, server):
        server.session().sql(
            "SET @filler = REPEAT('x', 12000000); CREATE TABLE in_memory (c VARBINARY(2000))"
            " ENGINE=MEMORY; INSERT INTO in_memory SELECT seq FROM seq_1_to_4000")

    def test_top_shows_groups_and_which_are_unsure(self):
        server = self.start()
        self.fill(server)
        table = tally("top", server.pid).stdout
        self.assertRegex(table, r"GROUP +OWNER")
        self.assertRegex(table, r"heap +user variables +update_hash")
        self.assertRegex(table, r"heap +MEMORY tables \(unsure\) +mariadbd\+0x")
        rows = {(row["group"], row["unsure"]) for row in ask("top", server.pid)["sites"]}
        self.assertLessEqual({("user variables", False), ("MEMORY tables", True)}, rows)
        self.assertIn("An unsure group is inferred", tally("explain", server.pid).stdout)

    def test_what_no_rule_claims_is_shown_by_its_owner_with_what_its_headers_say(self):
        server = self.start()
        columns = ", ".join(f"c{n} INT" for n in range(100))
        server.session().sql(f"CREATE TABLE wide ({columns}) ENGINE=MyISAM;"
                             + ";".join(f"HANDLER wide OPEN AS h{n}" for n in range(300)))
        unclaimed = next(each for each in explain(server.pid)["groups"] if not each["named"])
        self.assertEqual((unclaimed["variables"], unclaimed["lifetime"]), ("", "connection"))
        self.assertIn(f"{unclaimed['name']} (no rule)", tally("explain", server.pid).stdout)

    def test_a_recording_keeps_its_groups_without_the_binary(self):
        server = self.start()
        self.fill(server)
        path = self.scratch() / "saved.tally"
        tally("export", server.pid, "--format", "recording", "-o", path)
        path.write_bytes(rewritten(path.read_bytes(), b"bin/mariadbd", b"nib/mariadbd"))
        answer = explain(path)
        self.assertGreater(group(answer, "MEMORY tables")["requested"], 7 * MIB)
        self.assertEqual(answer["server_version"], server.value("SELECT VERSION()"))

    def test_the_buffer_pool_is_found_without_the_function_that_older_versions_lack(self):
        server = self.start()
        folder = self.scratch()
        tally("export", server.pid, "--format", "recording", "-o", folder / "saved.tally")
        recording = (folder / "saved.tally").read_bytes()
        self.assertIn(b"my_virtual_mem_", recording)
        (folder / "older.tally").write_bytes(
            rewritten(recording, b"my_virtual_mem_", b"my_large_malloc"))
        pool = group(explain(folder / "older.tally"), "InnoDB buffer pool", "mmap")
        self.assertAlmostEqual(pool["requested"], 128 * MIB, delta=4 * MIB)
        self.assertTrue(pool["unsure"])

    def test_explain_compares_two_servers_by_group(self):
        base, server = self.start(flags=["--query-cache-size=8M"]), self.start("mysql57")
        self.fill(base)
        server.session().sql("SET @filler = REPEAT('x', 4000000)")
        answer = explain(server.pid, "--base", base.pid)
        self.assertIn("MariaDB", answer["base"])
        self.assertAlmostEqual(group(answer, "user variables")["change"], -8_000_000, delta=MIB)
        gone = group(answer, "Aria page cache", "mmap")
        self.assertEqual(gone["requested"], 0)
        self.assertLess(gone["change"], -100 * MIB)
        for kind, category in ("heap", "heap_live"), ("mmap", "mmap"):
            self.assertEqual(sum(each["change"] for each in answer["groups"]
                                 if each["kind"] == kind), answer["changes"][category])
        self.assertRegex(tally("explain", server.pid, "--base", base.pid).stdout,
                         r"version 5\.7\.\d+.* since mariadbd \(pid \d+\), version 1\d\.")
        heap_file = self.scratch() / "base.heap"
        tally("export", base.pid, "--format", "heap", "-o", heap_file)
        self.assertEqual(explain(server.pid, "--base", heap_file)["changes"]["mmap"], 0)
        self.assertEqual(tally("explain", server.pid, "--base", base.pid, "--since", "1s",
                               check=False).returncode, 2)

    def leak_until_found(self, server, step):
        """Calls `step` at a steady pace until there is a suspect, and returns the suspects."""
        def suspects():
            for _ in range(25):
                step()
                time.sleep(INTERVAL)
            return ask("leaks", server.pid)["suspects"]
        return wait_until(suspects, "a suspect", interval=0)

    def test_prepared_statements_are_one_suspect_and_return_after_a_kill(self):
        server = self.start(flags=["--performance-schema=ON"])
        server.sql("CREATE TABLE items (id INT PRIMARY KEY, c TEXT)")
        names = itertools.count()

        def prepare(session, count):
            session.sql(";".join(f"PREPARE s{next(names)} FROM 'SELECT c FROM items WHERE id = ?'"
                                 for _ in range(count)))

        # Far more than the second leak will reach, so that the second is no new ground.
        first = server.session()
        prepare(first, 6000)
        tally("set", server.pid, "tally.history.interval_ms", 50)
        wait_for_points(server.pid, 20)
        server.sql(f"KILL {first.value('SELECT CONNECTION_ID()')}")
        second = server.session()
        number = second.value("SELECT CONNECTION_ID()")
        suspect, = self.leak_until_found(server, lambda: prepare(second, 3))
        self.assertEqual((suspect["group"], suspect["variables"]),
                         ("prepared statements", "max_prepared_stmt_count"))
        self.assertTrue(suspect["evidence"]["has_returned"])
        self.assertIn("not closed", suspect["advice"])
        self.assertEqual(Path(suspect["module"]).name, "mariadbd")
        self.assertIn(f"Connection {number} ", suspect["session"])

    def test_a_loadable_function_is_named_with_its_library(self):
        library = paths.built("history_leaky.so")
        server = self.start(plugin_dir=library.parent)
        tally("set", server.pid, "tally.history.interval_ms", 50)
        session = server.session()
        session.sql(f"CREATE FUNCTION leaky RETURNS INTEGER SONAME '{library.name}'")
        suspect, = self.leak_until_found(server, lambda: session.sql("DO BENCHMARK(500, leaky())"))
        self.assertEqual((suspect["function"], suspect["group"], suspect["variables"]),
                         ("leaky", "loadable functions", ""))
        self.assertEqual(Path(suspect["module"]).name, library.name)


def rewritten(recording, old, new):
    """The recording with some text replaced by other text of that length, and valid checksums."""
    result, at = bytearray(recording.replace(old, new)), 12
    while at < len(result):
        end = at + 4 + int.from_bytes(result[at + 2:at + 4], "little")
        result[end:end + 4] = zlib.crc32(result[at:end]).to_bytes(4, "little")
        at = end + 4
    return bytes(result)


if __name__ == "__main__":
    unittest.main()
