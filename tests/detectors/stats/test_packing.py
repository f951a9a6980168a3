"""A stream with many task types holds them compressed, which must change nothing but its memory."""

import doctest
import gc
import tracemalloc

import numpy as np
from msgspec.structs import asdict, replace

from spanwatch.pipeline.judging.inputs import Accept, Reset
from spanwatch_detectors import arrays, packing
from spanwatch_detectors.features.request_words import sketch_of
from spanwatch_detectors.stats import baseline
from spanwatch_detectors.stats.topics import Topics
from tests.support.judging import AGENT, HOUR, STORM, World, changed, more_tokens, only, sometimes

ASKED = changed(request=sketch_of("where is my parcel")), sometimes(0.3, changed(request=sketch_of("refund the order")))


def eventful():
    world = World().play(120, *ASKED).restart()
    world.play(25, *ASKED, only("refund", more_tokens(4))).send(Accept(agent=AGENT))
    world.play(25, *ASKED, STORM).restart(after=HOUR).play(10, *ASKED).send(Reset(agent=AGENT, task_type="faq"))
    world.play(10, *ASKED)
    return world.events, world.view, world.judge.agents(), world.judge.snapshot()


def test_the_example_holds():
    failed, attempted = doctest.testmod(packing)
    assert attempted and not failed


def test_packing_changes_no_alert_no_view_and_no_stored_byte(monkeypatch):
    plain = eventful()
    assert len(plain[0]) >= 3
    monkeypatch.setattr(baseline, "MAX_UNPACKED_TASK_TYPES", 0)
    assert eventful() == plain


def test_packed_task_types_take_less_memory_from_the_moment_that_they_are_restored(monkeypatch):
    world = World(task_types=[f"task {number}" for number in range(12)]).play(400)

    def restored_bytes():
        tracemalloc.start()
        try:
            world.restart()
            gc.collect()
            return tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()

    plain = restored_bytes()
    monkeypatch.setattr(baseline, "MAX_UNPACKED_TASK_TYPES", 0)
    assert (plain - restored_bytes()) / len(world.task_types) > 12_000


def test_topics_whose_centres_were_stored_as_shares_open_as_counts():
    topics, texts = Topics(), ["where is my parcel", "where is my parcel now", "refund the order"] * 15
    for text in texts:
        topics.assign("task", sketch_of(text))
    stored = asdict(topics) | {"known": [replace(topic, counts=bytearray()) for topic in topics.known]}
    counts = [np.frombuffer(topic.counts, np.uint8) for topic in topics.known]
    stored["centres"] = np.vstack([stored.pop("shares"), *(each / each.max() for each in counts)])
    opened = arrays.decode(arrays.encode(stored), Topics)
    assert len(topics.known) == 2 and opened.is_whole()
    assert arrays.encode(opened) == arrays.encode(topics)
