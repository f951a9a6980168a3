import json
import math

import msgspec
import pytest
from google.protobuf import json_format
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans

from spanwatch.pipeline.otlp import limits
from spanwatch.pipeline.otlp.decode import decode
from spanwatch.pipeline.otlp.model import LATEST_TIME, DecodeError, Event, LogRecord, Span, TooLarge
from tests.support.wire import START, any_value, as_json, as_message, as_protobuf, log_request, pairs, request, span

VALUES = {
    "text": "Grüße",
    "empty": "",
    "int": -(2**63),
    "zero": 0,
    "float": 0.5,
    "no": False,
    "bytes": b"\0\xff",
    "nested": {"list": [1, "a", {"deep": True}]},
}
FULL = request(
    span(
        0xAB,
        0xCD,
        0xEF,
        values=VALUES,
        kind=3,
        flags=0x301,
        status={"code": 2, "message": "boom"},
        events=[{"name": "exception", "timeUnixNano": str(START * 10**9), "attributes": pairs({"a": 1})}],
        links=[{"traceId": "1" * 32, "spanId": "2" * 16}],
        droppedAttributesCount=4,
        droppedEventsCount=5,
    )
)
DECODED = Span(
    trace_id=f"{0xAB:032x}",
    span_id=f"{0xCD:016x}",
    parent_id=f"{0xEF:016x}",
    name="work",
    start=START,
    end=START + 1,
    attributes=VALUES,
    resource={"service.name": "support"},
    scope="tests",
    error=True,
    status_message="boom",
    events=(Event("exception", START, {"a": 1}),),
    kind=3,
    remote_parent=True,
    dropped_attributes=4,
    dropped_events=5,
    link=("1" * 32, "2" * 16),
)
both = pytest.mark.parametrize("encode", [as_json, as_protobuf])


def rewritten(value, change):
    if isinstance(value, dict):
        return {key: change(key, rewritten(member, change)) for key, member in value.items()}
    return [rewritten(item, change) for item in value] if isinstance(value, list) else value


SPELLINGS = {
    "protobuf": as_protobuf(FULL),
    "json": as_json(FULL),
    "base64 ids and enum names": json_format.MessageToJson(as_message(FULL)).encode(),
    "snake_case": json_format.MessageToJson(as_message(FULL), preserving_proto_field_name=True).encode(),
    "snake_case only inside": as_json(FULL).replace(b"startTimeUnixNano", b"start_time_unix_nano"),
    "upper-case ids": as_json(rewritten(FULL, lambda key, value: value.upper() if key.endswith("Id") else value)),
    "numbers as text": as_json(rewritten(FULL, lambda _, value: str(value) if type(value) in (int, float) else value)),
    "64 bits as numbers": as_json(rewritten(FULL, lambda k, v: int(v) if k.endswith(("Nano", "intValue")) else v)),
    "unknown keys": as_json(FULL).replace(b'"name"', b'"future": [1], "name"'),
    "nulls": as_json(FULL).replace(b'"scopeSpans"', b'"scopeLogs": null, "scopeSpans"'),
    "former names": as_json(FULL)
    .replace(b'"scopeSpans"', b'"instrumentationLibrarySpans"')
    .replace(b'"scope"', b'"instrumentationLibrary"'),
    "bom": b"\xef\xbb\xbf" + as_json(FULL),
    "blank line first": b"\n" + as_json(FULL),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_span(spelling):
    batch = decode(SPELLINGS[spelling])
    assert (batch.spans, batch.rejection) == ([DECODED], "")


@both
def test_a_log_record_is_told_from_a_span_and_decoded(encode):
    record = {
        "traceId": "a" * 32,
        "spanId": "b" * 16,
        "observedTimeUnixNano": str(START * 10**9),
        "body": any_value({"content": "hi"}),
        "attributes": pairs({"event.name": "answer"}),
    }
    expected = LogRecord(
        "a" * 32, "b" * 16, "answer", START, {"content": "hi"}, {"event.name": "answer"}, DECODED.resource, "tests"
    )
    assert decode(encode(log_request(record))).logs == [expected]


@pytest.mark.parametrize("key", ["content", "k" * 127, "k" * 128, "ü" * 64], ids=range(4))
def test_protobuf_text_of_any_length_survives_whether_or_not_its_key_is_known(key):
    lengths = [*range(90, 140), *range(16375, 16390)]
    values = [{key: value} for length in lengths for value in ("é" + "x" * length, b"x" * length, ["x" * length])]
    decoded = decode(as_protobuf(request(*(span(values=each) for each in values))))
    assert [each.attributes for each in decoded.spans] == values


@pytest.mark.parametrize(
    ("odd", "expected"),
    [
        ([{"key": "no value"}, {"value": any_value("no key")}], {"no value": None, "": "no key"}),
        ([{"key": "nothing", "value": {}}], {"nothing": None}),
        (pairs({"a": 1}) + pairs({"a": "twice"}), {"a": "twice"}),
        (pairs({"long": "x" * 200_000}), {"long": "x" * 200_000}),
        ([], {}),
    ],
    ids=["half pairs", "empty value", "key twice", "large", "none"],
)
def test_each_of_many_spans_in_protobuf_keeps_its_own_attributes(odd, expected):
    values = [VALUES | {"number": number, "content": f"{number} " * 300} for number in range(1, 250)]
    spans = [span(number=each["number"], values=each) for each in values]
    spans[120]["attributes"], values[120] = odd, expected
    batch = decode(as_protobuf(request(*spans)))
    assert [(int(each.span_id, 16), each.attributes) for each in batch.spans] == list(enumerate(values, 1))


[ALL_FIELDS] = FULL["resourceSpans"][0]["scopeSpans"][0]["spans"]
ODD_FIELDS = [{name: value} for name, value in ALL_FIELDS.items()] + [
    *({name: ""} for name in ("traceId", "spanId", "parentSpanId", "name")),
    *({name: "0" * len(ALL_FIELDS[name])} for name in ("traceId", "spanId", "parentSpanId")),
    *({name: time} for name in ("startTimeUnixNano", "endTimeUnixNano") for time in ("0", "5", "9" * 19)),
    {"kind": 0},
    {"flags": 0x100},
    {"status": {}},
    {"status": {"code": 1, "message": "fine"}},
    {"events": [{}]},
    {"name": "\0end of span", "status": {"message": "\0end of span"}, "attributes": pairs({"\0end of span": 1})},
]


@pytest.mark.parametrize("places", [{0}, {2, 4}, set(range(16))], ids=["first", "some", "all"])
def test_spans_that_are_decoded_together_are_the_same_as_one_by_one(places):
    for odd in ODD_FIELDS:
        spans = [span(number=2 + n, parent=n, values={"n": n, "text": "é" * n}) for n in range(16)]
        spans = [each | odd if place in places else each for place, each in enumerate(spans)]
        together, alone = decode(as_protobuf(request(*spans))), [decode(as_protobuf(request(each))) for each in spans]
        assert together.spans == [each for batch in alone for each in batch.spans], odd
        assert together.rejected == sum(batch.rejected for batch in alone)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *parts):
    payload = b"".join(parts)
    return bytes([number << 3 | 2]) + varint(len(payload)) + payload


def assert_read_as_the_library_reads(rows):
    """Each row is the attributes of one span, and each attribute a list of fields."""
    usual = field(1, b"t" * 16) + field(2, b"s" * 8) + field(5, b"name") + b"\x39" + b"1" * 8 + b"\x41" + b"2" * 8
    spans = [field(2, usual, *(field(9, *parts) for parts in row)) for row in rows]
    expected = [
        {pair.key: (kind := pair.value.WhichOneof("value")) and getattr(pair.value, kind) for pair in each.attributes}
        for each in ScopeSpans.FromString(b"".join(spans)).spans
    ]
    assert [each.attributes for each in decode(field(1, field(2, *spans)), "traces", "protobuf").spans] == expected


KEY, OTHER_KEY, SEVEN = field(1, b"key"), field(1, b"other"), b"\x18\x07"
TEXT, OTHER_TEXT = field(1, b"text"), field(1, b"long " * 40)
PARTS = [KEY, OTHER_KEY, field(2), field(3, b"unknown"), field(2, SEVEN), field(2, TEXT), field(2, OTHER_TEXT)]
PARTS += [field(2, TEXT, SEVEN), field(2, SEVEN, TEXT), field(2, TEXT, OTHER_TEXT)]


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ([KEY, OTHER_KEY, field(2, TEXT)], [field(2, TEXT)]),
        ([KEY, field(2, TEXT), field(2, OTHER_TEXT)], [KEY]),
        ([KEY, field(2, TEXT, SEVEN)], [KEY, field(2, TEXT)]),
    ],
    ids=["two keys and none", "two values and none", "a text and then a number"],
)
def test_a_repeated_protobuf_field_does_not_shift_attributes_between_spans(first, last):
    between = [[[field(1, b"number"), field(2, field(1, b"%d" % number))]] for number in range(20)]
    assert_read_as_the_library_reads([[first], *between, [last]])


@pytest.mark.parametrize("twice, never", [(3, 9), (9, 3), (0, 19), (19, 0)])
@pytest.mark.parametrize("odd", ["trace", "id", "name", "kind", "start", "end", "dropped", "flags"])
def test_a_field_that_one_span_has_twice_does_not_go_to_one_that_lacks_it(odd, twice, never):
    def fields(number):
        return {
            "trace": field(1, b"%16d" % number),
            "id": field(2, b"%8d" % number),
            "name": field(5, b"%d" % number),
            "kind": b"\x30" + varint(1 + number % 5),
            "start": b"\x39" + (1000 + number).to_bytes(8, "little"),
            "end": b"\x41" + (2000 + number).to_bytes(8, "little"),
            "dropped": b"\x50" + varint(1 + number),
            "flags": b"\x85\x01" + (0x100 + number % 2 * 0x200).to_bytes(4, "little"),
        }

    def decoded(*spans):
        return decode(field(1, field(2, *(field(2, *each.values()) for each in spans))), "traces", "protobuf").spans

    spans = [fields(number) for number in range(20)]
    spans[twice][odd] += fields(50)[odd]
    del spans[never][odd]
    assert decoded(*spans) == [each for alone in spans for each in decoded(alone)]


ROWS = st.lists(st.lists(st.sampled_from(PARTS), max_size=3), min_size=1, max_size=2)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.lists(st.tuples(ROWS, st.integers(1, 20)), min_size=1, max_size=4))
def test_protobuf_attributes_of_any_make_are_read_as_the_library_reads_them(repeated_rows):
    assert_read_as_the_library_reads([row for row, times in repeated_rows for _ in range(times)])


def test_a_bad_span_among_many_in_protobuf_costs_only_itself():
    spans = [span(number=number, values={"said": "añil" if number == 3 else "ok"}) for number in range(1, 21)]
    cut = decode(as_protobuf(request(*spans)).replace("ñ".encode(), b"\xc3\xc3"))
    assert [each.attributes["said"] for each in cut.spans] == ["ok", "ok", "a\ufffd\ufffdil", *["ok"] * 17]
    spans[7]["spanId"] = "12"
    batch = decode(as_protobuf(request(*spans)))
    assert (len(batch.spans), batch.rejected) == (19, 1)


def test_protobuf_that_opens_like_json_is_still_protobuf():
    bodies = (as_protobuf(request(span(), service="s" * length)) for length in range(60))
    assert len(decode(next(body for body in bodies if body.startswith(b"\n{"))).spans) == 1


@both
@pytest.mark.parametrize(
    "fault", [{"traceId": "0" * 32}, {"traceId": "abcd"}, {"spanId": ""}, {"parentSpanId": "abcdef"}], ids=str
)
def test_a_span_with_a_bad_id_is_rejected_alone(encode, fault):
    batch = decode(encode(request(span(**fault), span(number=2))))
    assert ([each.span_id for each in batch.spans], batch.rejected) == ([f"{2:016x}"], 1)
    assert "id" in batch.rejection.lower()


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ({"startTimeUnixNano": "noon"}, "startTimeUnixNano"),
        ({"endTimeUnixNano": -1}, "time"),
        ({"endTimeUnixNano": "1e30"}, "time"),
        ({"endTimeUnixNano": math.nan}, "endTimeUnixNano"),
        ({"attributes": 7}, "attributes"),
        ({"name": []}, "name must be text, in span 0000000000000001"),
    ],
)
def test_a_json_span_with_a_bad_member_is_rejected_alone(fault, named):
    batch = decode(as_json(request(span(**fault), span(number=2))))
    assert (len(batch.spans), batch.rejected) == (1, 1)
    assert named in batch.rejection


@both
@pytest.mark.parametrize(
    ("start", "end", "expected"), [(0, 5, (5, 5)), (5, 0, (5, 5)), (9, 5, (9, 9)), (0, 0, (0, 0))], ids=str
)
def test_a_span_never_ends_before_it_starts(encode, start, end, expected):
    (decoded,) = decode(encode(request(span(startTimeUnixNano=start * 10**9, endTimeUnixNano=end * 10**9)))).spans
    assert (decoded.start, decoded.end) == expected


@both
def test_a_parent_of_zeros_makes_a_root(encode):
    assert decode(encode(request(span(parentSpanId="0" * 16)))).spans[0].parent_id == ""


@both
def test_numbers_that_are_not_finite_become_unknown(encode):
    attributes = [{"key": word, "value": {"doubleValue": word}} for word in ("NaN", "Infinity")]
    assert decode(encode(request(span(attributes=attributes)))).spans[0].attributes == {"NaN": None, "Infinity": None}


def test_an_integer_beyond_64_bits_becomes_unknown():
    assert decode(as_json(request(span(values={"n": 10**30})))).spans[0].attributes == {"n": None}


def test_half_a_character_in_json_is_replaced():
    (decoded,) = decode(as_json(request(span(name="a\ud83d", values={"\udc00": "b\ud83d"})))).spans
    assert (decoded.name, decoded.attributes) == ("a\ufffd", {"\ufffd": "b\ufffd"})


def test_a_json_body_may_be_utf_16_or_hold_a_cut_character():
    assert decode(as_json(FULL).decode().encode("utf-16"), encoding="json").spans == [DECODED]
    body = as_json(request(span(name="é cut?"))).replace(b"\\u00e9 cut?", b"\xc3\xa9 cut\xc3")
    assert decode(body).spans[0].name == "é cut\ufffd"


def test_attributes_may_be_a_plain_object_of_bare_values():
    plain = {"text": "a", "int": 1, "float": 0.5, "no": False, "list": [1, "b"], "nothing": None}
    assert decode(as_json(request(span(attributes=plain)))).spans[0].attributes == plain


def test_half_a_character_in_protobuf_is_replaced():
    body = as_protobuf(request(span(values={"text": "cut?"}))).replace(b"cut?", b"cut\xc3")
    assert decode(body).spans[0].attributes == {"text": "cut\ufffd"}


@pytest.mark.parametrize("count", [1, 20])
def test_a_failed_span_outlasts_half_a_character_in_its_status(count):
    spans = [span(number=1 + n, status={"code": 2, "message": "cut?"}) for n in range(count)]
    batch = decode(as_protobuf(request(*spans)).replace(b"cut?", b"cut\xc3"))
    assert [(each.error, each.status_message) for each in batch.spans] == [(True, "cut\ufffd")] * count


@both
@pytest.mark.parametrize(("levels", "rejected"), [(limits.MAX_DEPTH, 0), (limits.MAX_DEPTH + 1, 1)])
def test_nesting_is_limited(encode, levels, rejected):
    value = 1
    for _ in range(levels):
        value = {"inner": value}
    batch = decode(encode(request(span(values={"deep": value}), span(number=2))))
    assert (len(batch.spans), batch.rejected) == (2 - rejected, rejected)


@both
def test_attributes_past_the_limit_count_as_dropped(encode):
    (decoded,) = decode(encode(request(span(values={str(n): "" for n in range(limits.MAX_ATTRIBUTES + 3)})))).spans
    assert (len(decoded.attributes), decoded.dropped_attributes) == (limits.MAX_ATTRIBUTES, 3)


@pytest.mark.parametrize(
    "body",
    [b"\n\0" * (limits.MAX_RECORDS + 1), b'{"resourceSpans":[' + b"{}," * limits.MAX_JSON_CONTAINERS + b"{}]}"],
    ids=["protobuf", "json"],
)
def test_a_flood_of_empty_messages_is_too_large(body):
    with pytest.raises(TooLarge, match="smaller batches"):
        decode(body)


@pytest.mark.parametrize(
    ("body", "encoding", "cause"),
    [
        (b'{"resourceSpans": [', "json", "not valid JSON"),
        (b"[]", "json", "expected a JSON object"),
        (b'{"resourceSpans": "x"}', "json", "resourceSpans must be a list"),
        (b'{"a":' * 5000, "json", "nested too deeply"),
        (b'{"a":' + b"9" * 5000 + b"}", "json", "too many digits"),
        (as_protobuf(FULL)[:-5], "protobuf", "cut off"),
        (as_json(FULL), "protobuf", "not OTLP protobuf"),
        (b"hello world", "protobuf", "not OTLP protobuf"),
    ],
    ids=range(8),
)
def test_an_undecodable_body_names_the_cause(body, encoding, cause):
    with pytest.raises(DecodeError, match=cause):
        decode(body, "traces", encoding)


def test_json_without_any_known_key_gives_a_warning():
    batch = decode(b'{"traces": []}')
    assert batch.rejected == 0
    assert "resourceSpans" in batch.rejection


def assert_refused_or_storable(body):
    try:
        batch = decode(body)
    except DecodeError:
        return
    assert msgspec.msgpack.encode(batch)
    assert all(0 <= each.start <= each.end <= LATEST_TIME and len(each.trace_id) == 32 for each in batch.spans)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.sampled_from(["protobuf", "json"]), st.integers(0, 999), st.binary(max_size=4), st.integers(0, 4))
def test_damaged_bytes_are_refused_or_storable(spelling, permille, noise, cut):
    body = SPELLINGS[spelling]
    at = len(body) * permille // 1000
    assert_refused_or_storable(body[:at] + noise + body[at + cut :])


@pytest.mark.parametrize(
    "odd", [None, True, -1, 10**400, 1e308, "", "\ud800", "1e999999", [], [[]], {}, {"a": 1}], ids=range(12)
)
def test_an_odd_value_in_any_member_is_refused_or_storable(odd):
    keys = set()
    rewritten(FULL, lambda key, _: keys.add(key))
    for target in sorted(keys):
        changed = rewritten(FULL, lambda key, value, target=target: odd if key == target else value)
        assert_refused_or_storable(json.dumps(changed).encode())
