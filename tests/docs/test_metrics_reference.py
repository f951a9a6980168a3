import re

from tests.docs.metrics_reference import PAGE, page, sections


def test_the_reference_is_current():
    assert PAGE.read_text() == page(), "run: python -m tests.docs.metrics_reference"


def test_the_docs_name_only_metrics_that_exist():
    names = {row[0] for rows in sections().values() for row in rows}
    names |= {f"{row[0]}_bucket" for rows in sections().values() for row in rows if row[1] == "histogram"}
    for file in (PAGE, PAGE.with_name("operating.md")):
        assert set(re.findall(r"spanwatch_\w+", file.read_text())) <= names, file
