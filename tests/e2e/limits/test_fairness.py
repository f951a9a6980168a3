from msgspec.structs import replace

from spanwatch.pipeline.assembly import late_arrivals
from tests.pipeline.extract.spans import Stream, agent, chat, evaluation


def test_a_flood_of_evaluations_does_not_displace_those_of_another_service(monkeypatch):
    monkeypatch.setattr(late_arrivals, "MAX_AWAITED_RESPONSES", 5)

    def evaluation_of(response, service):
        record = evaluation(trace="", span_id="", attributes={"gen_ai.response.id": response})
        return replace(record, resource={"service.name": service})

    stream = Stream().send(evaluation_of("wanted", "quiet"))
    stream.send(*(evaluation_of(f"other-{number}", "noisy") for number in range(20)))
    stream.assembler.restore(stream.assembler.snapshot())

    (run,) = stream.send(chat(attributes={"gen_ai.response.id": "wanted"}), agent()).wait()
    assert (len(run.outcomes), stream.counters["outcomes_unmatched"]) == (1, 16)
