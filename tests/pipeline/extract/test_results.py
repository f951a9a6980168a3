import json

import pytest

from spanwatch.pipeline.extract.results import MAX_RESULT_FIELDS, shape_of


@pytest.mark.parametrize(
    "text",
    [
        *("", " [ ]\n", "{}", "null", "None", "No results found.", "Found 0 matching documents", "No files found"),
        '{"results": [], "total": 0, "query": "refund policy"}',
        '{"status": "ok", "data": {"orders": []}}',
        '{"took": 3, "timed_out": false, "hits": {"total": {"value": 0}, "max_score": null, "hits": []}}',
        "{'documents': [], 'next_page': None}",
        '{"ids": [[]], "documents": [[]], "distances": [[]]}',
        '{"result": "No results found"}',
        '{"result": "[]"}',
    ],
)
def test_an_empty_result(text):
    assert shape_of(text) == (True, None)


@pytest.mark.parametrize(
    "text",
    [
        *("0", "false", "[0]", "No refunds are given after 30 days.", "Nothing is owed.", "No errors found"),
        '{"id": 7, "comments": []}',
        '{"results": [{"id": 1}], "errors": []}',
        '{"ok": true}',
        '{"ok": true, "warnings": []}',
        '{"count": 12, "results": [], "owner": "ana"}',
    ],
)
def test_a_result_that_holds_something(text):
    assert shape_of(text)[0] is False


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ('{"id": 1, "lines": [{"sku": "a"}], "owner": {"name": null}}', "id lines lines.sku owner owner.name"),
        ('[{"title": "a", "url": "b"}]', "title url"),
        ("{'id': 1, 'paid': True, 'note': None}", "id note paid"),
        ("""{'id': 1, 'note': "it's late"}""", "id note"),
        ('{"ana@example.com": 1, "Ana Lima": 2, "order1234": 3, "total": 4}', "total"),
        ("The order is open.", ""),
        ('{"id": 1, "cut sho', None),
        (json.dumps({f"k{n}": 1 for n in range(MAX_RESULT_FIELDS + 1)}), None),
    ],
)
def test_the_fields_of_a_result(text, fields):
    assert shape_of(text) == (False, fields)
