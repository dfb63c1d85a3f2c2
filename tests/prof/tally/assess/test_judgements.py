"""The assessment of invented and of recorded histories. No clock, sampler or server takes part."""

import json
import random
import tempfile
import unittest
from pathlib import Path

from prof.tally.assess.histories import MIB, OPEN, RUNNING, SYSTEM, History
from support import paths, tally

LEVELS = ["ok", "note", "warning", "problem"]
POOL = "InnoDB buffer pool"
SORT = "SELECT c FROM t ORDER BY c"


def ask(command, path, *flags):
    return json.loads(tally(command, path, "--json", *flags, check=False).stdout)


class Judgement(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="tally-judge-")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def judge(self, history, ending="snapshot"):
        """Returns the worst finding of each check."""
        self.path = history.save(self.folder, ending)
        result = tally("doctor", self.path, "--json", check=False)
        self.answer, self.status = json.loads(result.stdout), result.returncode
        self.assertEqual(self.status, 3 if self.answer["level"] in LEVELS[2:] else 0)
        return {found["check"]: found for found in reversed(self.answer["checks"])}

    def assert_same_levels_without_names(self):
        """A report and an export leave out users and statements."""
        copy = self.folder / "copy.tally"
        tally("export", self.path, "--format", "recording", "-o", copy)
        self.assertEqual(*([(each["check"], each["level"]) for each in answer["checks"]]
                           for answer in (ask("doctor", copy), self.answer)))

    def assert_cause(self, cause, mib, **facts):
        self.assertEqual({key: cause[key] for key in facts}, facts)
        self.assertAlmostEqual(cause["bytes"] / MIB, mib, delta=0.03 * mib)


def crowd(history, count, user, part, each, first=100, **more):
    for number in range(first, first + count):
        history.session(number, user, part, each, **more)


def leap(late, is_peak=False):
    """A crowd takes 2,000 MiB, of which `late` come while the last point is being taken."""
    history = History(limit=2500).tick(120)
    crowd(history, 100, "report", "sort", 20, shape=SORT)
    history.late = late
    history.tick()
    if is_peak:
        history.mark_peak(history.time_ms)
    history.late = 0
    return history


def pool_that_cannot_fit():
    """In a minute the pool takes 289 MiB, and 50 connections take 130."""
    history = History(limit=1100, pool=768)
    history.hold("log", 400)
    history.hold("pool", 768, resident=270)
    crowd(history, 50, "app", "prepared", 0.1, shape="SELECT ?")
    history.tick(900)
    for second in range(1, 61):
        history.hold("pool", 768, resident=270 + 289 * second / 60)
        crowd(history, 50, "app", "prepared", 0.1 + 2.6 * second / 60, shape="SELECT ?")
        history.tick()
    return history


def herd():
    history = History(limit=1536)
    history.session(1, "app", "variables", 0.5)
    history.tick(100)
    for each in 6, 12, 19:
        crowd(history, 100, "report", "sort", each, shape=SORT, flags=OPEN | RUNNING)
        history.tick()
    return history


class PostMortem(Judgement):
    def test_a_pool_that_could_never_fit(self):
        ending = self.judge(pool_that_cannot_fit(), ending=None)["ending"]
        self.assertEqual(ending["level"], "problem")
        self.assert_cause(ending["cause"], 289, kind="filling", group=POOL)
        self.assert_cause(ending["also"], 130, kind="crowd", user="app", sessions=50)
        self.assertIn("innodb_buffer_pool_size", ending["change"])
        lines = tally("doctor", self.path, check=False).stdout.splitlines()
        self.assertEqual([line.split()[0] for line in lines], ["mysqld", "Cause:", "Also:", "Do:"])

    def test_every_view_sees_the_pool_fill(self):
        ending = self.judge(pool_that_cannot_fit(), ending=None)["ending"]
        pool, = (group for group in ask("explain", self.path, "--since", "60s")["groups"]
                 if group["name"] == POOL)
        self.assertEqual((pool["change"], pool["resident_change"]), (0, 289 * MIB))
        self.assertRegex(tally("explain", self.path, "--since", "60s").stdout,
                         rf"{POOL} .* \+289 MiB")
        for command in "explain", "sessions":
            self.assertEqual(ask(command, self.path)["assessment"]["checks"][0], ending)
        for form in "html", "text":
            self.assertIn(f"Cause: {POOL} filled by 289 MiB", " ".join(
                tally("report", self.path, "--format", form).stdout.split()))

    def test_a_runaway_on_top_of_a_pool_that_has_filled(self):
        history = History(limit=1100, pool=600)
        for second in range(1, 301):
            history.hold("pool", 600, resident=2 * second)
            history.tick()
        for size in 90, 180, 270:
            history.session(7, "report", "sort", size, shape=SORT, flags=OPEN | RUNNING)
            history.tick()
        ending = self.judge(history, ending=None)["ending"]
        self.assert_cause(ending["cause"], 270, kind="session", session=7, statement=SORT)
        self.assertNotIn("also", ending)

    def test_a_fast_runaway_whose_last_point_is_far_from_the_limit(self):
        history = History(limit=2000).tick(100)
        for size in 600, 1200:
            history.session(7, "report", "sort", size, flags=OPEN | RUNNING)
            history.tick()
        ending = self.judge(history, ending=None)["ending"]
        self.assertEqual((ending["level"], ending["cause"]["session"]), ("problem", 7))

    def test_another_process_in_the_cgroup(self):
        history = History(limit=1000).tick(100)
        for history.others in range(0, 790, 40):
            history.tick()
        self.assert_cause(self.judge(history, ending=None)["ending"]["cause"], 760, kind="others")

    def test_an_exit_and_a_crash_are_not_blamed_on_memory(self):
        for ending, level in ("exit", "ok"), (None, "note"):
            found = self.judge(History(limit=1000).tick(100), ending)["ending"]
            self.assertEqual((found["level"], found.get("cause"), self.status), (level, None, 0))

    def test_every_stored_recording(self):
        for path in paths.SAMPLES.glob("*.tally"):
            result = tally("doctor", path, "--json", check=False)
            if "holds no history" not in result.stderr:
                checks = json.loads(result.stdout)["checks"]
                self.assertIn("ending", [each["check"] for each in checks])
        checks = ask("doctor", paths.SAMPLES / "killed-1.0.tally")["checks"]
        self.assertEqual([each["level"] for each in checks if each["check"] == "ending"], ["note"])


class Sessions(Judgement):
    def test_a_herd_gets_the_list_of_kills(self):
        found = self.judge(herd())
        self.assertEqual(found["limit"]["level"], "problem")
        self.assert_cause(found["limit"]["cause"], 1900, kind="crowd", sessions=100, user="report",
                          statement=SORT)
        self.assertEqual(self.answer["kills"], [f"KILL QUERY {n}" for n in range(100, 200)])
        self.assertEqual(tally("sessions", self.path).stdout.count("\nKILL QUERY "), 100)

    def test_a_herd_that_is_over_is_told_and_is_no_warning(self):
        history = herd()
        crowd(history, 100, "report", "variables", 0.05)
        found = self.judge(history.tick(30))
        self.assertEqual((found["past_peak"]["level"], self.status), ("note", 0))
        self.assert_cause(found["past_peak"]["cause"], 1900, kind="crowd", sessions=100,
                          statement=SORT)
        self.assertIn("sort_buffer_size", found["past_peak"]["change"])
        self.assertEqual(self.answer["kills"], [])

    def test_a_peak_in_the_first_minute_is_no_part_of_the_start(self):
        history = History(limit=1000).tick(3)
        for size in 300, 20:
            history.session(7, "report", "sort", size, shape=SORT)
            history.tick(3)
        self.assert_cause(self.judge(history)["past_peak"]["cause"], 300, session=7)
        self.assert_same_levels_without_names()

    def test_a_peak_whose_pages_are_touched_late_is_blamed_from_its_start(self):
        history = History(limit=2500).tick(120)
        asked_ms = history.time_ms + 1010
        for resident in 14, 16, 18, 20:
            crowd(history, 100, "report", "sort", 20, resident=resident, shape=SORT)
            history.tick()
        history.mark_peak(asked_ms)
        history.sessions.clear()
        cause = self.judge(history.tick(30))["past_peak"]["cause"]
        self.assert_cause(cause, 2000, kind="crowd", sessions=100)

    def test_a_climb_does_not_start_at_a_point_that_was_taken_in_the_midst_of_it(self):
        history = leap(late=2000)
        history.tick().sessions.clear()
        cause = self.judge(history.tick(30))["past_peak"]["cause"]
        self.assert_cause(cause, 2000, kind="crowd", sessions=100)

    def test_blocks_that_came_while_a_point_was_taken_are_resident_only_at_the_next(self):
        history = leap(late=1500)
        taken_ms = history.time_ms
        path = history.tick(30).save(self.folder, "snapshot")
        for later_ms, mib in (0, 500), (1000, 2000):
            answer = ask("explain", path, "--at", f"+{taken_ms + later_ms}ms")
            sorts, = (group for group in answer["groups"] if "ort" in group["name"])
            self.assertEqual((sorts["requested"], sorts["resident"]), (2000 * MIB, mib * MIB))

    def test_a_peak_is_not_measured_by_figures_from_before_it(self):
        history = leap(late=2000, is_peak=True)
        history.sessions.clear()
        cause = self.judge(history.tick(30))["past_peak"]["cause"]
        self.assert_cause(cause, 2000, kind="crowd", sessions=100)

    def test_the_session_that_filled_a_shared_cache_is_not_the_cause(self):
        history = History(limit=1000)
        history.session(1, "loader", "transactions", 26)
        crowd(history, 40, "app", "prepared", 5)
        self.assert_cause(self.judge(history.tick(9))["session"]["cause"], 200, kind="crowd",
                          user="app", sessions=40)
        self.assertEqual(self.answer["kills"], [f"KILL {n}" for n in range(100, 140)])

    def test_a_crowd_with_nothing_in_common(self):
        history = History(limit=1000)
        for number in range(1, 31):
            history.session(number, f"user{number}", "variables", 4, shape=f"SET @v{number} = ?")
        self.assert_cause(self.judge(history.tick(9))["session"]["cause"], 120, kind="crowd",
                          user=None, statement=None, sessions=30)

    def test_a_kill_frees_what_is_resident(self):
        history = History(limit=4000)
        history.session(7, "report", "temporary", 1024, resident=545, flags=OPEN | RUNNING)
        history.session(8, "report", "sort", 2000, resident=1, flags=OPEN | RUNNING)
        answer = ask("sessions", history.tick(9).save(self.folder))
        self.assertEqual((answer["kill"], answer["kill_frees_bytes"]), ("KILL QUERY 7", 545 * MIB))
        self.assertEqual(answer["assessment"]["kills"], ["KILL QUERY 7"])

    def test_the_one_that_grows_is_the_cause_and_not_a_larger_steady_one(self):
        for part in "sort", "variables":
            history = History(limit=600)
            history.session(5, "report", part, 250, flags=OPEN | RUNNING)
            history.tick(900)
            for size in range(10, 101, 10):
                history.session(6, "app", "variables", size)
                history.tick()
            self.assert_cause(self.judge(history)["limit"]["cause"], 100, kind="session", session=6)

    def test_no_kill_is_advised_for_the_servers_own_thread(self):
        history = History(limit=1000)
        history.session(3, "system user", "sort", 300, flags=OPEN | RUNNING | SYSTEM)
        self.assertEqual(self.judge(history.tick(9))["session"]["cause"]["session"], 3)
        self.assertEqual(self.answer["kills"], [])


class Alarms(Judgement):
    def assert_silent(self, history):
        found = self.judge(history)
        self.assertEqual(self.status, 0, self.answer["checks"][0])
        return found

    def test_a_start_up_under_a_small_limit(self):
        self.assert_silent(History(limit=400))

    def test_clients_that_connect(self):
        history = History(limit=1024)
        history.hold("log", 420)
        history.tick(100)
        crowd(history, 32, "app", "variables", 4)
        self.assert_silent(history.tick())

    def test_caches_that_are_requested_and_never_touched(self):
        history = History(limit=512)
        history.hold("key cache", 256, resident=0)
        history.hold("log", 300, resident=140)
        self.assert_silent(history.tick(100))

    def warm_up(self, pool, resident):
        history = History(limit=4096, pool=pool).tick(5)
        for size in range(100, resident + 1, 100):
            history.hold("pool", pool, resident=size)
            history.tick()
        return history

    def test_a_pool_that_fits_leaves_no_time_to_count_down(self):
        for resident in 500, 1500, 2500, 3000:
            self.assert_silent(self.warm_up(3000, resident))
            self.assertEqual((self.answer["bytes_per_second"], self.answer["seconds_left"]),
                             (100 * MIB, None))

    def test_a_pool_that_cannot_fit_is_told_before_it_fills(self):
        self.assertEqual(self.judge(self.warm_up(4000, 0))["limit"]["level"], "warning")
        growth = self.judge(self.warm_up(4000, 1500))["growth"]
        self.assertEqual((growth["level"], growth["cause"]["kind"]), ("problem", "filling"))
        self.assertAlmostEqual(self.answer["seconds_left"], 24, delta=0.1)

    def test_one_table_of_thresholds(self):
        for used, level in (870, "ok"), (880, "warning"), (945, "warning"), (955, "problem"):
            history = History(limit=1000, pool=10)
            history.hold("log", used - 11)
            self.assertEqual(self.judge(history.tick(100))["limit"]["level"], level)
            self.assertEqual(self.answer["use"], used * MIB)
            self.assertEqual(self.answer["rss"], (used + 50) * MIB)

    def test_a_leak_of_mappings_counts_by_what_is_resident(self):
        for touched, suspects in (0, []), (0.25, [900]):
            history = History(limit=8000)
            for second in range(1, 201):
                history.hold("plugin", second, resident=touched * second, count=second)
                history.tick()
            self.assertEqual([round(suspect["bytes_per_hour"] / MIB, -2) for suspect in ask(
                "leaks", history.save(self.folder))["suspects"]], suspects)

    def test_any_history(self):
        """The level follows the use, the worst comes first, and only open clients are killed."""
        for seed in range(25):
            chance = random.Random(seed)
            history = History(limit=chance.choice((512, 1024, 4096)), pool=256)
            for _ in range(chance.randrange(1, 40)):
                history.hold("pool", 256, resident=chance.uniform(0, 256))
                history.session(chance.randrange(1, 9), chance.choice("ab"),
                                chance.choice(("sort", "variables", "transactions")),
                                chance.expovariate(1 / 40),
                                flags=chance.choice((0, OPEN, OPEN | RUNNING, OPEN | SYSTEM)))
                history.tick(chance.randrange(1, 4))
            found = self.judge(history)
            levels = [LEVELS.index(each["level"]) for each in self.answer["checks"]]
            self.assertEqual(levels, sorted(levels, reverse=True), seed)
            self.assert_same_levels_without_names()
            if self.answer["use"] >= 0.875 * self.answer["limit"]:
                self.assertIn("cause", found["limit"], seed)
                self.assertEqual(self.status, 3, seed)
            for kill in self.answer["kills"]:
                _, part, _, _, _, flags = history.sessions[int(kill.split()[-1])]
                self.assertEqual((flags & (OPEN | SYSTEM), part != "transactions"), (OPEN, True))


if __name__ == "__main__":
    unittest.main()
