"""The options, and the order of the parts."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from ..tests.support.tools import MissingTool
from . import scale
from .benchmark import Benchmark
from .clients import CLIENTS
from .compaction import KEYS_MAX, KEYS_MIN
from .loads import LOADS
from .machine import CannotRun
from .outages import OUTAGES
from .pipeline import SIZES
from .topics import WrongAnswer

_LOADS = LOADS | CLIENTS
_PARTS = [
    *(*_LOADS, "copy", "launch", "kit", "replicated", "compaction", "quota"),
    *(*OUTAGES, *SIZES, *scale.PARTS),
]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Measure Ottla beside Apache Kafka.")
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(_PARTS)} (default: all)")
    add("--rounds", type=int, default=5, help="measured turns for each broker (default: 5)")
    add("--seconds", type=float, default=2, help="the length of a turn (default: 2)")
    add("--warm-rounds", type=int, default=15, help="the most that warming may take (default: 15)")
    add("--keys", type=int, default=KEYS_MAX, help=f"how many to compact (default: {KEYS_MAX})")
    add("--every", type=int, default=1, help="Spark gets every so-manyth flight (default: 1)")
    add("--scale", type=float, default=1, help="multiplies the sizes of docs/scale.md (default: 1)")
    add("--chart", type=Path, metavar="FILE", help="draw the loads' ratios there, in SVG")
    add("--brokers", default="kafka,ottla", help="kafka, ottla or both (default: kafka,ottla)")
    add("--validation", default="full,framing", help="Ottla's modes (default: full,framing)")
    add("--python", default=sys.executable, help="runs Ottla, which must be installed in it")
    add("--directory", type=Path, help="where the brokers write (default: the temporary folder)")
    options = parser.parse_intermixed_args()
    options.parts = options.parts or _PARTS
    options.brokers = options.brokers.split(",")
    options.validation = options.validation.split(",")
    for given, known in [
        (options.parts, _PARTS),
        (options.brokers, ["kafka", "ottla"]),
        (options.validation, ["full", "framing"]),
    ]:
        if unknown := [name for name in given if name not in known]:
            parser.error(f"{unknown[0]!r} is not one of {', '.join(known)}")
    if min(options.rounds, options.every, options.seconds, options.scale) <= 0:
        parser.error("--rounds, --every, --seconds and --scale must be above 0")
    if options.chart and (len(set(options.brokers)) < 2 or not options.chart.parent.is_dir()):
        parser.error("--chart needs both brokers, and a folder that exists")
    if not KEYS_MIN <= options.keys <= KEYS_MAX:
        parser.error(f"--keys must be from {KEYS_MIN} to {KEYS_MAX}")
    if options.directory and not options.directory.is_dir():
        parser.error(f"{options.directory} is not a directory")
    if (python := shutil.which(options.python)) is None:
        parser.error(f"{options.python} is not a program")
    options.python = os.path.abspath(python)  # Resolving links would leave its virtual environment.
    return options


def main() -> None:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Stop the brokers then, too.
    try:
        with tempfile.TemporaryDirectory(prefix="ottla-bench-", dir=options.directory) as scratch:
            benchmark = Benchmark(options, Path(scratch).absolute())
            if loads := [load for name, load in _LOADS.items() if name in options.parts]:
                benchmark.run_loads(loads)
            if "copy" in options.parts:
                benchmark.run_copies()
            if "launch" in options.parts:
                benchmark.run_launches()
            if "kit" in options.parts and "ottla" in options.brokers:
                benchmark.run_kit()
            if "replicated" in options.parts:
                benchmark.run_replicated()
            if "compaction" in options.parts:
                benchmark.run_compaction()
            if "quota" in options.parts:
                benchmark.run_quota()
            if outages := [each for name, each in OUTAGES.items() if name in options.parts]:
                benchmark.run_outages(outages)
            for copies in [each for name, each in SIZES.items() if name in options.parts]:
                benchmark.run_pipeline(copies)
            if jobs := [each for each in scale.PARTS if each in options.parts]:
                benchmark.run_scale(jobs)
            print(benchmark.report())
            if options.chart:
                options.chart.write_text(benchmark.chart())
    except (CannotRun, MissingTool, WrongAnswer) as failure:
        sys.exit(f"benchmark: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
