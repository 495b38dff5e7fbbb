"""Runs one target under atheris: `make fuzz ARGS="TARGET SECONDS [libFuzzer's options]"`."""

import argparse
import importlib
import logging
import sys
from pathlib import Path

import atheris

from . import TARGETS

_SECONDS_PER_INPUT_MAX = 10
_RSS_MB_MAX = 512


def instrument_compiled_readers():
    """They are made by `exec`, which the hook on imports does not see."""
    from ottla.protocol.codec import _ReaderSource

    plain = _ReaderSource.compile
    _ReaderSource.compile = lambda source: atheris.instrument_func(plain(source))


def main():
    parser = argparse.ArgumentParser(prog="make fuzz", description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("seconds", type=int)
    arguments, options = parser.parse_known_args()
    with atheris.instrument_imports(include=["ottla"]):
        instrument_compiled_readers()
        target = importlib.import_module(f"{__package__}.{arguments.target}")
    corpus = Path(".cache/fuzz", arguments.target)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        target.check(seed)  # libFuzzer takes the size of its coverage map from what exists now.
        (corpus / f"seed-{number}").write_bytes(seed)
    logging.disable()
    defaults = [
        f"-max_total_time={arguments.seconds}",
        f"-timeout={_SECONDS_PER_INPUT_MAX}",
        f"-rss_limit_mb={_RSS_MB_MAX}",
        f"-artifact_prefix={corpus}-",
        "-print_final_stats=1",
    ]
    atheris.Setup([sys.argv[0], *defaults, *options, str(corpus)], target.check)
    atheris.Fuzz()


main()
