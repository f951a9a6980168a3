from random import Random

import pytest

from spanwatch.errors import UserError
from spanwatch.runtime.replay.external_sort import Sorter


@pytest.mark.parametrize("memory", [1, 200_000, 10**9])
def test_records_come_out_in_order_whatever_the_memory(memory):
    random = Random(0)
    records = [random.randbytes(random.randrange(200)) for _ in range(5000)]
    sorter = Sorter(memory)
    for start in range(0, len(records), 70):
        sorter.extend(records[start : start + 70])
    assert list(sorter.drain()) == sorted(records)


def test_a_scratch_folder_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    with pytest.raises(UserError, match=r"gone: No such file.*TMPDIR"):
        Sorter(1).extend([b"record"])
