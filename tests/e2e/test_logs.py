import json
import logging

import pytest
import structlog

from spanwatch.logs import LogSettings, configure_logging


@pytest.fixture
def logged(capsys):
    """Runs a function under these settings, and gives the lines that it wrote."""
    root, own = logging.getLogger(), logging.getLogger("spanwatch")
    handlers, level = root.handlers[:], root.level

    def run(write, **settings):
        root.handlers.clear()
        configure_logging(LogSettings(**settings))
        write(structlog.get_logger())
        written = capsys.readouterr()
        assert written.out == ""
        return written.err.splitlines()

    yield run
    structlog.reset_defaults()
    logging.captureWarnings(False)
    root.handlers[:] = handlers
    root.setLevel(level)
    own.setLevel(logging.NOTSET)


def test_off_a_terminal_own_and_library_messages_are_json_on_stderr(logged):
    def write(log):
        log.info("own", runs=3)
        logging.getLogger("aiokafka").info("chatter")
        logging.getLogger("aiokafka").warning("lost %s", "broker")

    own, library = map(json.loads, logged(write))
    assert (own["event"], own["level"], own["runs"]) == ("own", "info", 3)
    assert (library["event"], library["level"], library["logger"]) == ("lost broker", "warning", "aiokafka")


def test_the_level_drops_lesser_messages(logged):
    lines = logged(lambda log: (log.info("quiet"), log.error("loud")), log_level="ERROR")
    assert [json.loads(line)["event"] for line in lines] == ["loud"]


def test_agent_text_cannot_forge_a_console_line(logged):
    [line] = logged(lambda log: log.info("a\nb", agent="x\n\x1b[2Jy"), log_format="console")
    assert line.isprintable()
