"""Run spanwatch with other parameters: `python -m benchmarks.detection.tuned JSON ARGUMENTS...`."""

import sys

import msgspec

from spanwatch.cli.main import main
from spanwatch_detectors.parameters import Parameters, using


def parameters_from(assignments):
    """Each assignment is NAME=VALUE, with the value in JSON. Raises ValueError for one that is wrong."""
    pairs = [assignment.partition("=") for assignment in assignments]
    if unknown := [name for name, _, _ in pairs if name not in Parameters.__slots__]:
        raise ValueError(f"there is no parameter {', '.join(unknown)}")
    return msgspec.convert({name: msgspec.json.decode(value) for name, _, value in pairs}, Parameters)


def command_with(parameters):
    return [sys.executable, "-m", __name__, msgspec.json.encode(parameters).decode()]


if __name__ == "__main__":
    with using(msgspec.json.decode(sys.argv.pop(1), type=Parameters)):
        main()
