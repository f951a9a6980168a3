import pytest

from spanwatch.formatting import amount, duration, moment, shift


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [(0.254, "share", "25%"), (0.12, "s", "120 ms"), (150, "s", "2.5 min"), (99_999, "", "100k"), (999.9, "", "1,000")],
)
def test_amounts_are_short(value, unit, text):
    assert amount(value, unit) == text


@pytest.mark.parametrize(
    ("before", "after", "unit", "text"), [(4, 3, "", "-25%"), (0, 3, "", ""), (0.1, 0.4, "share", "+30 pts")]
)
def test_a_shift_is_relative_where_that_means_something(before, after, unit, text):
    assert shift(before, after, unit) == text


@pytest.mark.parametrize(("seconds", "text"), [(119, "119 s"), (120, "2 min"), (7200, "2 h"), (172_800, "2 d")])
def test_a_duration_is_in_the_largest_unit_that_fits_twice(seconds, text):
    assert duration(seconds) == text


def test_a_time_past_the_calendar_is_shown_as_its_end():
    assert moment(1e15) == "9999-12-31 23:59:59 UTC"
