from msgspec import Struct, field

from tests.state.schema import DECLARED, describe, stored_types


def test_what_is_stored_is_what_is_declared():
    assert describe(stored_types()).splitlines() == DECLARED.read_text().splitlines()


def test_a_renamed_field_changes_the_schema_unless_it_keeps_its_stored_name():
    class Before(Struct):
        monitors: int = 0

    class Renamed(Struct):
        baselines: int = 0

    class Kept(Struct):
        baselines: int = field(default=0, name="monitors")

    assert describe({"x": Renamed}) != describe({"x": Before}) == describe({"x": Kept})
