import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanwatch.pipeline.extract.summaries.patterns import Patterns

LETTERS = {"ant": "a", "bee": "b", "cat": "c", "dog": "d", "pause": "p", None: "w"}


@pytest.mark.parametrize(
    ("pattern", "plain"),
    [
        ("ANT BEE CAT DOG", "abcd"),
        ("ANT? BEE* CAT{0,2} DOG", "a?b*c{0,2}d"),
        ("[ANT BEE]? CAT | DOG ~{1,2} [ANT CAT]", "[ab]?c|d[^p]{1,2}[ac]"),
        ("(ANT | BEE (CAT | DOG)) PAUSE", "(a|b(c|d))p"),
        ("^ [^ANT BEE]{2} CAT", "^[^ab]{2}c"),
        ("ANT [BEE w] CAT", "a[bw]c"),
        (".{4}", ".{4}"),
    ],
)
@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(list(LETTERS)), max_size=7))
def test_a_pattern_is_found_just_where_a_regular_expression_finds_it(pattern, plain, classes):
    patterns = Patterns({"first": "PAUSE PAUSE", "tested": pattern}, filter(None, LETTERS), ["pause"])
    letters = "".join(map(LETTERS.get, classes))
    expected = [name for name, text in (("first", "pp"), ("tested", plain)) if re.search(text, letters)]
    assert patterns.found_in(classes) == expected
