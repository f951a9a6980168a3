"""Measure detection: false pages on unchanged agents, and how soon changed ones are caught. See docs/benchmarks.md."""

import argparse
import json
import os
import shlex
import sys
from pathlib import Path

# As the command line does: threads only spin on matrices this small.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import msgspec

from benchmarks.detection import budget, scoring, summaries, tuned
from spanwatch_detectors.parameters import using


def parse():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.detection", description=__doc__)
    add = parser.add_argument
    add("--suite", choices=("lab", "live", "summaries", "budget"), default="lab")
    add("--corpus", type=Path, help="a folder of recorded runs; without it, only simulated families are played")
    add("--seed", type=int, default=0)
    add("--family", action="append", help="play only this family; may be repeated")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="change a tuned parameter")
    which.add_argument("--command", type=shlex.split, help="another spanwatch to measure")
    which.add_argument("--method", choices=scoring.METHODS, help="score a reference method in place of spanwatch")
    add("--scale", type=float, default=1.0, help="the fraction of each agent's runs that the budget suite plays")
    add("--keep", type=Path, help="keep the span file here")
    add("--verbose", action="store_true", help="print a row for each stream, or each text that was misjudged")
    options = parser.parse_args()
    needed = "summaries.jsonl" if options.suite == "summaries" else "scenarios.json"
    if options.corpus and not (options.corpus / needed).is_file():
        parser.error(f"{options.corpus} is not a corpus: it has no {needed}")
    if options.suite == "summaries" and not options.corpus:
        parser.error("the summaries suite needs --corpus")
    if options.suite == "budget" and (options.command or options.method):
        parser.error("the budget suite measures only this checkout")
    try:
        options.parameters = tuned.parameters_from(options.set)
    except (ValueError, msgspec.DecodeError) as error:
        parser.error(f"--set: {error}")
    options.command = options.command or tuned.command_with(options.parameters)
    return options


def check_families(asked, known):
    if unknown := sorted(set(asked or ()) - set(known)):
        sys.exit(f"no family {', '.join(unknown)}; recorded ones need --corpus, and these are here: {', '.join(known)}")


def play_streams(options):
    agents = scoring.build(options.corpus, options.seed, options.suite)
    check_families(options.family, sorted({stream.family for stream in agents.values()}))
    agents = {name: stream for name, stream in agents.items() if stream.family in (options.family or [stream.family])}
    if options.method:
        pages = {agent: scoring.METHODS[options.method](stream) for agent, stream in agents.items()}
    else:
        pages = scoring.replay(options.command, agents, options.keep)
    for family, figures in scoring.report(agents, pages, options.verbose).items():
        print(f"{family:18}", "  ".join(f"{name}={value:g}" for name, value in figures.items()))


def main():
    options = parse()
    if options.suite == "budget":
        check_families(options.family, [*budget.TRAFFIC, "flaky"])
        with using(options.parameters):
            budget.run(options.family, options.seed, options.scale)
    elif options.suite == "summaries":
        rows = [json.loads(line) for line in (options.corpus / "summaries.jsonl").read_bytes().splitlines()]
        summaries.f1_by_origin(options.command, rows, options.verbose)
    else:
        play_streams(options)


if __name__ == "__main__":
    main()
