"""The command line of bench/run."""

from __future__ import annotations

import argparse
import datetime
import shlex
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.driver import machine, results
from bench.driver.arms import Arm, clear_tuning, known_arms
from bench.driver.errors import BenchError
from bench.driver.markdown import table_text
from bench.driver.progress import Progress
from bench.driver.publish import publish
from bench.driver.results import Result
from bench.driver.suite import BENCH, Run, Suite
from bench.suites import SUITES

_RESULTS_PAGE = BENCH.parent / "docs/results.md"


def _name_and_path(text: str) -> tuple[str, Path | None]:
    name, _, path = text.partition("=")
    if path and not Path(path).is_file():
        raise argparse.ArgumentTypeError(f"{path} is not a file")
    return name, Path(path).absolute() if path else None


def _library(text: str) -> tuple[str, Path]:
    name, path = _name_and_path(text)
    if not name or path is None:
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=PATH")
    return name, path


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    suites = "\n".join(f"  {suite.name:14}{suite.summary} ({suite.quick_seconds / 60:.0f} min "
                       f"quick, {suite.full_seconds / 60:.0f} full)" for suite in SUITES)
    parser = argparse.ArgumentParser(
        prog="bench/run", formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Measures tallymalloc beside other allocators. Run it on an idle machine.",
        epilog=f"suites:\n{suites}\n\narms:\n  {', '.join(known_arms(Path(), {}))}")
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="suites to run, or 'all'")
    add("--quick", dest="effort", action="store_const", const="quick", default="full",
        help="fewer and shorter rounds")
    add("--smoke", dest="effort", action="store_const", const="smoke",
        help="only show that a suite works; the figures mean nothing")
    add("--rounds", type=_count, metavar="N", help="how many times to repeat each measurement")
    add("--cases", nargs="+", default=[], metavar="CASE", help="names, or patterns such as pair-*")
    add("--arms", nargs="+", default=[], metavar="ARM", help="the first is compared with the rest")
    add("--library", type=_library, action="append", default=[], metavar="NAME=PATH",
        help="add an arm, or say where a known arm's library is")
    add("--server", type=_name_and_path, action="append", default=[], metavar="KIND[=PATH]",
        help="measure only mysql or mariadb; with a path, that mysqld or mariadbd")
    add("--build", type=Path, default=BENCH.parent / "build", metavar="FOLDER")
    add("--json", type=Path, metavar="FILE", help="save the tables and every reading")
    add("--load", type=Path, nargs="+", default=[], metavar="FILE", help="show saved results")
    add("--publish", type=Path, nargs="?", const=_RESULTS_PAGE, metavar="PAGE",
        help="put the tables and charts into docs/results.md, or another page")
    return parser


def _words(arguments: Sequence[str]) -> list[str]:
    """A list may be separated by commas as well as by spaces."""
    return list(dict.fromkeys(word for text in arguments for word in text.split(",") if word))


def _choose_suites(names: Sequence[str]) -> list[Suite]:
    known = {suite.name: suite for suite in SUITES}
    for name in names:
        if name not in (*known, "all"):
            raise BenchError(f"there is no suite '{name}'. The suites are: {', '.join(known)}")
    return list(SUITES) if "all" in names else [known[name] for name in names]


def _choose_arms(suite: Suite, options: argparse.Namespace) -> list[Arm]:
    build, paths = options.build.absolute(), dict(options.library)
    known = known_arms(build, paths)
    added = [name for name in paths if name not in known_arms(build, {})]
    names = _words([*(options.arms or suite.arms), *added])
    for name in names:
        if name not in known:
            raise BenchError(f"there is no arm '{name}'. The arms are: {', '.join(known)}")
    return [known[name] for name in names]


def _command(suite: Suite, options: argparse.Namespace) -> str:
    """The command that repeats a suite's run, less the paths that only this machine has."""
    words = ["bench/run", suite.name]
    words += [f"--{options.effort}"] if options.effort != "full" else []
    words += ["--rounds", str(options.rounds)] if options.rounds else []
    words += ["--cases", *options.cases] if options.cases else []
    words += ["--arms", *options.arms] if options.arms else []
    for flag, pairs in (("--library", options.library), ("--server", options.server)):
        for name, path in pairs:
            words += [flag, f"{name}={path.name}" if path else name]
    return shlex.join(words)


def _describe(arm: Arm) -> str:
    return " ".join([*(library.resolve().name for library in arm.libraries),
                     *(f"{name}={value}" for name, value in arm.settings.items())])


def _run_suite(suite: Suite, options: argparse.Namespace, progress: Progress) -> Result:
    with tempfile.TemporaryDirectory(prefix="bench.") as scratch:
        run = Run(options.build.absolute(), Path(scratch), _choose_arms(suite, options),
                  options.effort, progress, _words(options.cases), options.rounds,
                  dict(options.server))
        try:
            tables = [table for table in suite.measure(run) if table.rows]
        finally:
            progress.close()
    return Result(suite.name, _command(suite, options), datetime.date.today().isoformat(),
                  machine.describe(), {arm.name: _describe(arm) for arm in run.arms}, tables,
                  run.samples)


def _results(options: argparse.Namespace) -> Iterator[Result]:
    suites = _choose_suites(_words(options.suites))
    for path in options.load:
        yield from results.load(path)
    seconds = [{"smoke": 0, "quick": suite.quick_seconds, "full": suite.full_seconds}
               [options.effort] for suite in suites]
    for index, suite in enumerate(suites):
        yield _run_suite(suite, options,
                         Progress(suite.name, seconds[index], sum(seconds[index + 1:])))


def main(arguments: Sequence[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if not options.suites and not options.load:
        parser.error("name a suite to run; see --help")
    if options.publish and options.effort == "smoke" and options.publish == _RESULTS_PAGE:
        parser.error("the figures of a smoke run mean nothing, so they are not for the docs")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    clear_tuning()
    # Unwind on a plain kill too, so that no server is left behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    finished = []
    try:
        for result in _results(options):
            print("\n".join(map(table_text, result.tables)), flush=True)
            finished.append(result)
            if options.json:
                results.save(finished, options.json)
            if options.publish:
                publish(result, options.publish)
    except (BenchError, OSError) as error:
        print(f"bench/run: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0
