import json
import os
import time

import pytest

from spanwatch.pipeline.otlp.decode import decode
from tests.deploy.stack import collector_config, through_kafka
from tests.support.collector import collecting, validate
from tests.support.daemon import Daemon, fetch
from tests.support.kafka import unique_name
from tests.support.programs import ROOT, wait_for

pytestmark = pytest.mark.kafka

JSON = {"Content-Type": "application/json"}


def spans(*sizes):
    now = time.time_ns()
    span = {"traceId": "ab" * 16, "name": "chat", "startTimeUnixNano": now, "endTimeUnixNano": now}
    all_spans = []
    for number, size in enumerate(sizes, 1):
        content = {"key": "gen_ai.input.messages", "value": {"stringValue": os.urandom(size // 2).hex()}}
        all_spans.append(span | {"spanId": f"{number:016x}", "attributes": [content]})
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": all_spans}]}]}).encode()


@pytest.mark.parametrize("name", ["direct", "kafka"])
def test_the_collector_accepts_the_config(name):
    done = validate(ROOT / f"deploy/collector/{name}.yaml", env={})
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("too_large", [[], [1_200_000]])
def test_every_span_that_fits_a_record_reaches_kafka_however_large_the_request(tmp_path, broker, too_large):
    sizes = [100_000] * 15 + too_large + [100_000] * 15
    topic = unique_name()
    with collecting(tmp_path, through_kafka(broker, topic)) as (url, _):
        assert fetch(f"{url}/v1/traces", spans(*sizes), JSON)[0] == 200

        def arrived():
            return sum(len(decode(record.value, "traces", "protobuf").spans) for record in broker.records(topic))

        wait_for(lambda: arrived() == 30, "all spans", 30)


def test_spans_and_logs_sent_while_spanwatch_is_down_arrive_when_it_is_back(tmp_path):
    daemon = Daemon(tmp_path)
    config = collector_config("direct", DAEMON_URL=daemon.otlp_url)
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"traceId": "ab" * 16, "eventName": "score"}]}]}]}
    with collecting(tmp_path, config) as (url, _):
        assert fetch(f"{url}/v1/traces", spans(100, 100, 100), JSON)[0] == 200
        assert fetch(f"{url}/v1/logs", json.dumps(logs).encode(), JSON)[0] == 200
        with daemon.running():

            def accepted(signal):
                return daemon.metric("spanwatch_otlp_records_total", signal=signal, result="accepted")

            wait_for(lambda: (accepted("traces"), accepted("logs")) == (3, 1), "the spans and the log record")


def test_every_compression_of_the_collector_is_taken_or_refused_with_the_cure(tmp_path):
    over_grpc = ["gzip", "zstd", "snappy"]
    over_http = [*over_grpc, "zlib", "deflate", "x-snappy-framed", "lz4"]
    daemon = Daemon(tmp_path)
    plain_grpc = {"endpoint": daemon.grpc_address, "tls": {"insecure": True}}
    exporters = {f"otlp_http/{name}": {"endpoint": daemon.otlp_url, "compression": name} for name in over_http}
    exporters |= {f"otlp_grpc/{name}": plain_grpc | {"compression": name} for name in over_grpc}
    pipelines = {"traces": {"receivers": ["otlp"], "exporters": list(exporters)}}
    with (
        daemon.running(),
        collecting(tmp_path, {"exporters": exporters, "service": {"pipelines": pipelines}}) as (url, _),
    ):
        assert fetch(f"{url}/v1/traces", spans(100_000, 100_000), JSON)[0] == 200

        def counted():
            kinds = (("http", "accepted"), ("grpc", "accepted"), ("grpc", "unsupported"))
            return [daemon.metric("spanwatch_otlp_requests_total", transport=by, result=result) for by, result in kinds]

        wait_for(lambda: counted() == [7, 1, 2], "each request to be counted", 30)
        assert daemon.metric("spanwatch_otlp_records_total", signal="traces", result="accepted") == 16
    assert "set the sender's compression to gzip" in daemon.log
