import gzip

import pytest

from spanwatch.errors import UserError
from spanwatch.state.export import decode_backup, encode_backup
from spanwatch_detectors.facts import AgentKey

STATES = {AgentKey("support", "production", "shop"): b"\x00\xff", AgentKey("söka"): b"other"}
BACKUP = encode_backup(STATES, 0.0)


@pytest.mark.parametrize("data", [BACKUP, gzip.decompress(BACKUP)], ids=["as written", "unzipped"])
def test_a_backup_gives_back_each_agents_state(data):
    assert decode_backup(data, "file") == STATES


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "file is not a file from"),
        (b'{"resourceSpans": []}', "file is not a file from"),
        (b'{"kind": "other", "format": 1}', "file is not a file from"),
        (b'{"kind": "spanwatch-state", "format": 2}', "file has format 2, from a newer"),
        (b'{"kind": "spanwatch-state", "format": 1}', "file is damaged"),
        (BACKUP[:-9], "file is damaged"),
    ],
)
def test_any_other_file_is_refused_with_the_reason(data, message):
    with pytest.raises(UserError, match=message):
        decode_backup(data, "file")
