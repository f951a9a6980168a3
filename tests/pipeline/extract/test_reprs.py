import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanwatch.pipeline.extract.reprs import from_repr, loaded
from spanwatch.pipeline.extract.values import as_text

seeded = settings(max_examples=60, derandomize=True, database=None, deadline=None)
plain_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**17), 10**17) | st.floats(-1e30, 1e30) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=8,
)


@seeded
@given(plain_values)
def test_what_python_prints_is_read_back(value):
    assert from_repr(repr({"key": value})) == {"key": value}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Message(role=<Role.USER: 'user'>, parts=(Text(text='Hi'),))", {"role": "user", "parts": [{"text": "Hi"}]}),
        ("content='a=1, b=(2' name=None status='error'", {"content": "a=1, b=(2", "name": None, "status": "error"}),
        ("{'amount': Decimal('42.50'), 'client': <Client object at 0x7f>}", {"amount": "42.50", "client": None}),
        ("Reply(\n    id='r',\n    data=<dict: 13 keys>,\n)", {"id": "r", "data": None}),
        ("\"{'id': 7}\"", {"id": 7}),
    ],
)
def test_objects_become_their_fields(text, value):
    assert loaded(text) == value


@pytest.mark.parametrize(
    "text", ["{'cut': 'sho", "Reply(text='a'", "see(this) for more", "{'a': " + "[" * 100_000, "x=1)"]
)
def test_other_text_comes_back_as_it_is(text):
    assert from_repr(text) is text


@seeded
@given(st.lists(st.sampled_from([*"{}[]():,='\"<> a1", "\\", "'\\ud800'", "1e999", "A(", "b="]), max_size=12))
def test_whatever_is_read_can_be_stored(pieces):
    assert as_text(from_repr("{'a': " + "".join(pieces) + "}")).encode()
