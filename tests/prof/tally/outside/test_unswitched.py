"""`tally explain` and `tally doctor` on real servers that are not on the library."""

import json
import os
import unittest

from support import Server, memory_status, paths, run, tally

MIB = 1 << 20
SECRET = "the-secret-of-the-payroll"


def explain(server, *client, prefix=()):
    words = [*prefix, paths.TALLY, "explain", server.pid]
    rest = ["--", *client] if client else []
    answer = json.loads(run([*words, "--json", *rest], preload=None).stdout)
    assert sum(answer["categories"].values()) == answer["rss"], answer
    return answer, run([*words, *rest], preload=None).stdout


def hold(session, count):
    """Holds so many values of 50,000 bytes, which glibc keeps inside its heaps."""
    session.sql("SET " + ", ".join(f"@v{number} = REPEAT('{SECRET}', 2000)"
                                   for number in range(count)))


class OnGlibc:
    @classmethod
    def setUpClass(cls):
        cls.server = Server(cls.kind, preload=None, user="nobody" if os.geteuid() == 0 else None)
        cls.addClassCleanup(cls.server.close)
        cls.server.start()

    def test_live_blocks_become_free_memory(self):
        with self.server.session() as session:
            before, _ = explain(self.server)
            hold(session, 1000)
            held, text = explain(self.server, *self.server.client_command())
            session.sql("SET " + ", ".join(f"@v{number} = 1" for number in range(0, 1000, 2)))
            halved, _ = explain(self.server)

        def gain(earlier, later, category):
            return later["categories"][category] - earlier["categories"][category]

        self.assertAlmostEqual(gain(before, held, "heap_live"), 50e6, delta=8e6)
        self.assertAlmostEqual(gain(held, halved, "heap_live"), -25e6, delta=3e6)
        # What the last statement itself made resident is free by now too.
        self.assertAlmostEqual(gain(held, halved, "heap_free") - (halved["rss"] - held["rss"]),
                               25e6, delta=3e6)
        self.assertAlmostEqual(held["expected_rss"] - halved["expected_rss"], 25e6, delta=3e6)
        self.assertLess(abs(halved["categories"]["unexplained"]), halved["rss"] / 50)
        self.assertEqual((held["basis"], held["allocator"]), ("outside", "glibc"))
        groups = {group["name"]: group for group in held["groups"]}
        self.assertGreater(groups[self.holder]["requested"], 50e6)
        self.assertIn("innodb_buffer_pool_size", groups["InnoDB buffer pool"]["variables"])
        self.assertNotIn(SECRET, text + json.dumps(held))
        self.assertRegex(text, r"\nOn tallymalloc, expect an RSS of about .*\n"
                               r"To switch: .*LD_PRELOAD=\S+libtallymalloc.so.*\n$")

    def test_doctor_gives_the_forecast_and_the_cure(self):
        result = tally("doctor", self.server.pid, "--json", check=False)
        answer = json.loads(result.stdout)
        checks = {each["check"]: each for each in answer["checks"]}
        self.assertEqual((result.returncode, checks["library"]["level"]), (3, "problem"))
        self.assertIn("LD_PRELOAD=", checks["library"]["change"])
        self.assertIn("idle connections", checks["meanwhile"]["change"])
        self.assertLess(answer["expected_rss"], 0.9 * answer["rss"])

    def test_while_its_heap_changes_it_is_explained(self):
        """By its name it runs last, since the server goes on purging after the load."""
        self.server.sysbench_prepare(1, 2000)
        with self.server.under_load(8):
            shares = sorted(abs(answer["categories"]["unexplained"]) / answer["rss"]
                            for answer, _ in (explain(self.server) for _ in range(3)))
        self.assertLess(shares[1], 0.1)

    @unittest.skipUnless(os.geteuid() == 0, "only root can become another user")
    def test_a_stranger_gets_the_totals_and_is_told_what_root_would_see(self):
        stranger = ["setpriv", "--reuid=4242", "--inh-caps=+dac_override",
                    "--ambient-caps=+dac_override"]
        answer, text = explain(self.server, *self.server.client_command(), prefix=stranger)
        self.assertEqual((answer["allocator"], answer["categories"]["heap_free"]), (None, 0))
        self.assertGreater(answer["categories"]["files"], 10 * MIB)
        self.assertGreater(answer["categories"]["mmap"], MIB)
        self.assertIn("Root", answer["notes"][0])
        self.assertIn("cannot be told", text)
        result = run([*stranger, paths.TALLY, "doctor", self.server.pid], preload=None, check=False)
        self.assertEqual(result.returncode, 3)
        self.assertIn("run as root", result.stdout)

    def test_a_client_that_fails_is_an_error(self):
        result = tally("explain", self.server.pid, "--", "false", check=False)
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn("Run it by itself", result.stderr)


class MySql(OnGlibc, unittest.TestCase):
    kind, holder = "mysql", "user variables"


class MariaDb(OnGlibc, unittest.TestCase):
    kind, holder = "mariadb", "connections and open tables"


class Others(unittest.TestCase):
    def test_jemalloc_gets_a_range_from_the_counters(self):
        with Server("mariadb", preload=paths.peer("jemalloc")) as server:
            hold(server.session(), 1000)
            alone, alone_text = explain(server)
            answer, text = explain(server, *server.client_command())
            doctor = tally("doctor", server.pid, "--json", "--", *server.client_command(),
                           check=False)
        self.assertAlmostEqual(json.loads(doctor.stdout)["expected_rss"], answer["expected_rss"],
                               delta=answer["rss"] / 5)
        self.assertIn("own counts", doctor.stdout)
        self.assertIn("libjemalloc", answer["allocator"])
        self.assertIn("rough", answer["notes"][0])
        self.assertIn("at most", alone_text)
        self.assertEqual((alone["expected_rss_least"], alone["categories"]["heap_live"]), (0, 0))
        self.assertGreater(answer["categories"]["heap_live"], 50e6)
        self.assertGreater(answer["zero_pages"], 10 * MIB)
        self.assertLess(answer["expected_rss_least"], answer["expected_rss"])
        self.assertLess(answer["expected_rss"], answer["expected_rss_most"])
        self.assertRegex(text, r"To switch: .*replaces \S*libjemalloc")

    def test_glibc_with_one_arena_is_still_glibc(self):
        """MySQL also loads libabsl_malloc_internal, which is no allocator."""
        with Server("mysql", preload=None, env={"MALLOC_ARENA_MAX": "1"}) as server:
            answer, _ = explain(server)
            server.kill()
        self.assertEqual(answer["allocator"], "glibc")
        self.assertLess(abs(answer["categories"]["unexplained"]), answer["rss"] / 10)

    def test_a_server_that_is_mostly_data_would_save_little(self):
        with Server("mariadb", preload=None, flags=["--innodb-buffer-pool-size=16M"]) as server:
            session = server.session()
            for number in range(40):
                session.sql(f"SET @v{number} = REPEAT(REPEAT('x', 1000), 15000)")
            resident = memory_status(server.pid)["VmRSS"]
            answer, text = explain(server)
        self.assertIn("Switching would save little", text)
        self.assertGreater(answer["expected_rss"], 0.9 * resident)


if __name__ == "__main__":
    unittest.main()
