import gzip
import io
import json
import tracemalloc

import pytest
import zstandard
from google.protobuf import json_format, proto

from spanwatch.pipeline.otlp import json_files
from spanwatch.pipeline.otlp.decode import decode
from spanwatch.pipeline.otlp.files import STDIN, read_batches
from tests.support.wire import START, as_json, as_message, as_protobuf, json_lines, log_request, pairs, request, span

REQUESTS = [request(span(n, 1, values={"text": "Grüße {[\n"}), span(n, 2, 1), service=f"agent-{n}") for n in (1, 2, 3)]
GROUPS = [each["resourceSpans"][0] for each in REQUESTS]
SPANS = [found for each in REQUESTS for found in decode(as_json(each)).spans]
LINES = json_lines(REQUESTS)
TEXT = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in REQUESTS)
MESSAGES = [as_protobuf(each) for each in REQUESTS]
PRINTED = [json_format.MessageToDict(as_message(each))["resourceSpans"][0] for each in REQUESTS]


def pretty(document, indent=2):
    return json.dumps(document, indent=indent).encode() + b"\n"


def prefixed(bodies):
    return b"".join(len(body).to_bytes(4) + body for body in bodies)


def delimited():
    stream = io.BytesIO()
    for each in REQUESTS:
        proto.serialize_length_prefixed(as_message(each), stream)
    return stream.getvalue()


FORMS = {
    "lines": LINES,
    "no last newline": LINES.rstrip(),
    "blank lines": b"\n\n" + LINES.replace(b"\n", b"\n \t\n\n"),
    "crlf": LINES.replace(b"\n", b"\r\n"),
    "cr": LINES.replace(b"\n", b"\r"),
    "joined without newlines": LINES.replace(b"\n", b""),
    "metrics between": LINES.replace(b"\n", b'\n{"resourceMetrics":[]}\n'),
    "a bom on each line": b"".join(line.encode("utf-8-sig") for line in TEXT.splitlines(keepends=True)),
    **{name: TEXT.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")},
    "one pretty document": pretty({"resourceSpans": GROUPS}),
    "pretty without indentation": pretty({"resourceSpans": GROUPS}, 0),
    "pretty documents": b"".join(map(pretty, REQUESTS)),
    "pretty, opened in one line": b'{"resourceSpans": ' + pretty(GROUPS) + b"}",
    "a resource a line": b'{"resourceSpans": [\n' + b",\n".join(map(as_json, GROUPS)) + b"\n]}",
    "array": as_json(REQUESTS),
    "pretty array": pretty(REQUESTS),
    "array with a request a line": b"[\n" + b",\n".join(map(as_json, REQUESTS)) + b"\n]",
    "tempo": as_json({"batches": PRINTED}),
    "tempo v2": pretty({"trace": {"resourceSpans": PRINTED}, "metrics": {"inspectedBytes": "1"}}),
    "jaeger v3": as_json({"result": {"resourceSpans": GROUPS}}),
    "raw protobuf": b"".join(MESSAGES),
    "protobuf with 32-bit lengths": prefixed(MESSAGES),
    "protobuf with varint lengths": delimited(),
    "the collector's zstd protobuf": prefixed(map(zstandard.compress, MESSAGES)),
    "the collector's zstd json": prefixed(zstandard.compress(as_json(each)) for each in REQUESTS),
    "gzip": gzip.compress(LINES),
    "gzip members": b"".join(map(gzip.compress, MESSAGES)),
    "gzip twice": gzip.compress(gzip.compress(TEXT.encode("utf-16"))),
    "zstd frames": b"".join(map(zstandard.compress, LINES.splitlines(keepends=True))),
}


def read(*paths, **options):
    problems = []
    spans = [each for batch in read_batches(paths, problems.append, **options) for each in batch.spans]
    return spans, problems


@pytest.fixture
def read_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read_file(content):
        (tmp_path / "f").write_bytes(content)
        return read((tmp_path / "f").relative_to(tmp_path))

    return read_file


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_spans(read_file, form):
    assert read_file(FORMS[form]) == (SPANS, [])


@pytest.mark.parametrize("padding", [0, 2 << 20], ids=["early", "far in"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["José", "Größe €5 “x”"])
def test_the_only_accent_in_a_file_is_read_wherever_it_lies(read_file, name, encoding, padding):
    text = json.dumps(request(span(values={"padding": "x" * padding, "name": name})), ensure_ascii=False)
    (found,), problems = read_file(text.encode(encoding))
    assert (found.attributes["name"], problems) == (name, [])


@pytest.mark.parametrize("zeros", [20, 500])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le", "utf-16-be"])
def test_zeros_left_by_a_crash_cost_only_their_own_line(read_file, encoding, zeros):
    line = json.dumps(request(span(values={"name": "José"})), ensure_ascii=False) + "\n"
    found, problems = read_file((line * 2 + "\0" * zeros + "\n" + line).encode(encoding))
    assert ([each.attributes["name"] for each in found], len(problems)) == (["José"] * 3, 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_one_bad_byte_leaves_the_rest_of_utf_8_as_it_is(read_file, encoding):
    text = json.dumps(request(span(values={"cut": "caf?", "whole": "退款 é"})), ensure_ascii=False)
    (found,), _ = read_file(text.encode(encoding).replace(b"caf?", b"caf\xe9"))
    assert found.attributes == {"cut": "café", "whole": "退款 é"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("shift", range(4))
def test_a_character_that_straddles_the_end_of_the_head_does_not_change_the_encoding(read_file, encoding, shift):
    values = {"text": "x" * shift + "😀" * 2000}
    (found,), _ = read_file(json.dumps(request(span(values=values)), ensure_ascii=False).encode(encoding))
    assert found.attributes == values


@pytest.mark.parametrize("form", ["lines", "array", "pretty array", "one pretty document", "tempo", "tempo v2"])
def test_a_document_longer_than_the_window_gives_the_same_spans(form, monkeypatch):
    monkeypatch.setattr("spanwatch.pipeline.otlp.json_cursor._READ_AHEAD", 7)
    monkeypatch.setattr("spanwatch.pipeline.otlp.json_cursor._LOOKAHEAD", 40)
    batches = [batch for _, batch in json_files.read_json(io.StringIO(FORMS[form].decode()).read, window=50)]
    assert [batch.spans for batch in batches if batch.spans or batch.rejection] == [[each] for each in SPANS]


def test_one_long_scope_is_read_in_bounded_memory(tmp_path):
    (tmp_path / "long").write_bytes(gzip.compress(as_json(request(*[span(values={"a": "x" * 100_000})] * 1000)), 1))
    tracemalloc.start()
    count = sum(len(batch.spans) for batch in read_batches([tmp_path / "long"], pytest.fail))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 1000
    assert peak < 50e6, "the document has 100 MB"


@pytest.mark.parametrize(
    "bad",
    [
        b"oops",
        b"{",
        b"[INFO] exporter started",
        b"42",
        b"\0\0\xff\xfe\x01",
        b'{"resourceSpans": [',
        b'{"resourceSpans": 5}',
        b'{"other": 1}',
        b'{"a":' * 5000,
        as_json(REQUESTS[0])[:200],
        as_json(request(span(traceId="nonsense"))),
    ],
    ids=lambda bad: repr(bad[:25]),
)
@pytest.mark.parametrize("number", [1, 2, 4])
def test_a_bad_line_is_reported_by_number_and_the_rest_is_read(read_file, bad, number):
    lines = LINES.splitlines()
    lines.insert(number - 1, bad)
    spans, problems = read_file(b"\n".join(lines) + b"\n")
    assert spans == SPANS
    assert [problem.split(": ")[0] for problem in problems] == [f"f:{number}"]


@pytest.mark.parametrize(("bad", "cause"), [(b"# spans", "comment"), (b"```json", "fence"), (b'{"a": 1,}', "comma")])
def test_what_people_add_to_json_is_named(read_file, bad, cause):
    assert cause in read_file(bad + b"\n" + LINES)[1][0]


def test_a_broken_span_in_a_pretty_document_costs_only_itself(read_file):
    broken = FORMS["pretty array"].replace(b'"kind": 1', b'"kind": oops', 1)
    line = broken[: broken.index(b"oops")].count(b"\n") + 1
    assert read_file(broken) == (SPANS[1:], [f"f:{line}: not valid JSON: Expecting value"])


@pytest.mark.parametrize("form", ["array", "one pretty document", "raw protobuf", "protobuf with 32-bit lengths"])
def test_a_file_that_is_cut_off_gives_what_came_before(read_file, form):
    spans, problems = read_file(FORMS[form][: len(FORMS[form]) * 3 // 4])
    assert (spans, len(problems)) == (SPANS[:4], 1)


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_compression_that_is_cut_off_is_reported(read_file, compress):
    spans, problems = read_file(compress(LINES) + compress(LINES)[:12])
    assert spans == SPANS
    assert problems[-1].endswith("data is cut off")


def test_a_bad_protobuf_message_is_reported_by_offset_and_the_rest_is_read(read_file):
    spans, (problem,) = read_file(prefixed([MESSAGES[0], b"\n\xff", *MESSAGES[1:]]))
    assert spans == SPANS
    assert problem.startswith(f"f: at byte {len(MESSAGES[0]) + 4}: not OTLP protobuf")


def test_an_unknown_binary_file_is_one_problem(read_file):
    _, (problem,) = read_file(b"\x89PNG\r\n\x1a\n\0\0\0\r" * 50)
    assert "not a span file" in problem


def test_an_empty_file_is_no_problem(read_file):
    assert read_file(b"") == ([], [])


def test_a_missing_file_is_reported_and_the_others_are_read(tmp_path):
    (tmp_path / "here").write_bytes(LINES)
    assert read(tmp_path / "gone", tmp_path / "here") == (SPANS, [f"{tmp_path / 'gone'}: No such file or directory"])


def test_a_folder_is_read_at_any_depth_without_hidden_or_foreign_files(tmp_path):
    (tmp_path / "b").mkdir()
    files = {"a": as_json(REQUESTS[0]), "b/c": b"".join(MESSAGES[1:]), ".hidden": LINES, "README.md": b"# Spans"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    others = []
    assert read(tmp_path, on_other_file=others.append) == (SPANS, [])
    assert others == [tmp_path / "README.md"]


def test_a_folder_without_span_files_is_a_problem(tmp_path):
    assert read(tmp_path) == ([], [f"{tmp_path}: no span files in this folder"])


def test_standard_input_may_be_compressed(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FORMS["gzip"])))
    assert read(STDIN) == (SPANS, [])


def test_progress_counts_the_bytes_on_disk(tmp_path):
    (tmp_path / "f").write_bytes(FORMS["gzip"])
    sizes = []
    read(tmp_path / "f", on_progress=sizes.append)
    assert sum(sizes) == len(FORMS["gzip"])


def test_one_protobuf_file_may_hold_spans_and_logs(tmp_path):
    (tmp_path / "f").write_bytes(prefixed([as_protobuf(log_request({"eventName": "score"})), MESSAGES[0]]))
    batches = list(read_batches([tmp_path / "f"], pytest.fail))
    assert [(len(batch.logs), len(batch.spans)) for batch in batches] == [(1, 0), (0, 2)]


def tag(key, value, kind="string"):
    return {"key": key, "type": kind, "value": value}


JAEGER_SPAN = {
    "traceID": "0000000000000001",
    "spanID": "2",
    "operationName": "work",
    "references": [{"refType": "FOLLOWS_FROM", "spanID": "9"}, {"refType": "CHILD_OF", "spanID": "0000000000000001"}],
    "startTime": START * 10**6,
    "duration": 10**6,
    "tags": [
        tag("tokens", 5, "int64"),
        tag("span.kind", "client"),
        tag("otel.scope.name", "tests"),
        tag("error", True, "bool"),
        tag("otel.status_description", "boom"),
    ],
    "logs": [{"timestamp": START * 10**6, "fields": [tag("event", "exception"), tag("exception.type", "Timeout")]}],
    "processID": "p1",
}


def jaeger(*spans):
    trace = {"traceID": "1", "spans": spans, "processes": {"p1": {"serviceName": "support", "tags": []}}}
    return pretty({"data": [trace], "total": 0, "errors": None})


def test_a_jaeger_download_gives_the_span_that_was_exported(read_file):
    event = {"name": "exception", "timeUnixNano": START * 10**9, "attributes": pairs({"exception.type": "Timeout"})}
    exported = span(1, 2, 1, values={"tokens": 5}, kind=3, status={"code": 2, "message": "boom"}, events=[event])
    assert read_file(jaeger(JAEGER_SPAN)) == (decode(as_json(request(exported))).spans, [])


def test_a_bad_jaeger_span_costs_only_itself(read_file):
    spans, (problem,) = read_file(jaeger(JAEGER_SPAN | {"processID": "p2"}, JAEGER_SPAN))
    assert len(spans) == 1
    assert "lacks 'p2'" in problem


def test_a_resource_that_follows_its_spans_in_a_long_document_is_reported(monkeypatch):
    monkeypatch.setattr("spanwatch.pipeline.otlp.json_cursor._READ_AHEAD", 7)
    monkeypatch.setattr("spanwatch.pipeline.otlp.json_cursor._LOOKAHEAD", 40)
    text = json.dumps({"resourceSpans": [dict(reversed(GROUPS[0].items()))]})
    *_, (_, last) = json_files.read_json(io.StringIO(text).read, window=50)
    assert "resource must come before its spans" in str(last)
