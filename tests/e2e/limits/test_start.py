import subprocess
import sys


def test_help_imports_neither_spacy_nor_faust_nor_grpc():
    command = [sys.executable, "-X", "importtime", "-m", "spanwatch", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "replay" in done.stdout
    assert packages & {"typer", "spacy", "faust", "aiokafka", "grpc", "numpy"} == {"typer"}
