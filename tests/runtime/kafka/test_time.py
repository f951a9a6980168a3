from spanwatch.runtime.kafka.context import Lease
from spanwatch.runtime.kafka.health import DISCONNECTED_AFTER, STUCK_AFTER, Health
from spanwatch.runtime.kafka.messages import Watermarks
from spanwatch.runtime.kafka.timeline import Timeline
from spanwatch.runtime.kafka.watermarks import (
    BROKER_SKEW,
    FORGET_SOURCE_AFTER,
    Backpressure,
    ClusterWatermarks,
    SourceWatermark,
    WallClock,
)


def test_inputs_come_out_in_order_of_arrival_between_the_ticks():
    timeline = Timeline(clock=100, held=[(102.5, "late"), (100.5, "early"), (107.0, "future")])
    assert list(timeline.advance(104, fine=5, coarse=5)) == [
        (100.5, "early"),
        (101, None),
        (102, None),
        (102.5, "late"),
        (103, None),
        (104, None),
    ]
    assert timeline.held == [(107.0, "future")]


def test_a_long_gap_is_ticked_finely_then_coarsely_and_then_jumped():
    timeline = Timeline(clock=100, held=[(100.0, "only")])
    ticks = [now for now, item in timeline.advance(10**9, fine=2, coarse=60) if item is None]
    assert ticks == [101, 102, 103, 133, 163, 10**9]


def test_an_old_tick_does_not_turn_the_clock_back():
    timeline = Timeline(clock=100, held=[(40.0, "straggler")])
    assert list(timeline.advance(50, fine=5, coarse=5)) == [(100, "straggler")]
    assert timeline.clock == 100


def test_a_record_arrives_at_its_timestamp_but_never_before_the_previous_one():
    assert SourceWatermark.arrival(500_000, previous=400.0, now=1000.0) == 500.0
    assert SourceWatermark.arrival(300_000, previous=400.0, now=1000.0) == 400.0


def test_a_record_from_the_future_or_without_a_date_does_not_skip_a_backlog():
    assert SourceWatermark.arrival(9_000_000, previous=400.0, now=1000.0) == 400.0
    assert SourceWatermark.arrival(-1, previous=400.0, now=1000.0) == 400.0


def test_a_source_is_up_to_date_only_once_it_has_reached_the_end_that_was_seen():
    clock = SourceWatermark()
    clock.saw_end(50, asked_at=1000.0)
    clock.saw_end(60, asked_at=1001.0)
    clock.reached(49, arrival=400.0)
    assert clock.time == 400.0
    clock.reached(55, arrival=410.0)
    assert clock.time == 1000.0


def test_time_follows_the_slowest_source_and_waits_for_one_that_has_not_reported():
    clock = ClusterWatermarks("me", partitions=1)
    clock.expect(["spans:0", "spans:1"])
    clock.update(Watermarks("me", 1000, {"spans:0": 1000}, {}))
    assert clock.assembling == 0
    clock.update(Watermarks("other", 1000, {"spans:1": 400}, {}))
    assert clock.assembling == 400


def test_judges_follow_the_slowest_assembler_and_a_recovering_one_does_not_turn_them_back():
    clock = ClusterWatermarks("me", partitions=2)
    clock.update(Watermarks("me", 1000, {}, {0: 1000, 1: 990}))
    clock.update(Watermarks("successor", 1001, {}, {1: 900}))
    assert clock.judging == 990


def test_a_deleted_topic_stops_holding_time_back_but_an_ownerless_partition_does_not():
    clock = ClusterWatermarks("me", partitions=1)
    clock.update(Watermarks("other", 1, {"deleted:0": 10, "ownerless:0": 20}, {}))
    for second in range(1000, 1002 + FORGET_SOURCE_AFTER):
        clock.expect(["ownerless:0"])
        clock.update(Watermarks("me", second, {}, {}))
    assert clock.assembling == 20


def test_backpressure_counts_only_spans_that_the_clock_has_not_passed():
    backpressure = Backpressure(limit=10)
    backpressure.add(100.5, 8)
    backpressure.add(105.0, 8)
    assert backpressure.exceeded
    backpressure.release(100)
    backpressure.add(99.0, 50)
    assert not backpressure.exceeded


def test_a_wrong_clock_on_the_worker_is_held_near_the_brokers():
    wall, steady = 1002.0, 0.0
    clock = WallClock(lambda: wall, lambda: steady)
    clock.sync(1_000_000)
    assert clock.now() == 1002.0
    wall, steady = 1e9, 10.0
    assert clock.now() == 1010.0 + BROKER_SKEW


def test_a_lease_runs_from_when_the_renewal_was_asked_for():
    now = 0.0
    lease = Lease(10, clock=lambda: now)
    assert not lease.holds()
    now = 9.0
    lease.renew(asked_at=0.0)
    assert lease.holds()
    now = 10.0
    assert not lease.holds()


def test_a_worker_is_connected_while_its_own_records_come_back():
    health = Health()
    assert not health.connected(0)
    health.echoed(5)
    assert health.connected(6)
    assert not health.connected(5 + DISCONNECTED_AFTER)


def test_only_a_partition_with_unread_records_that_never_moves_is_stuck():
    health = Health()
    for second in range(STUCK_AFTER * 2):
        health.check({"slow": second // 100} | ({"rarely behind": 7} if second % 50 else {}))
    assert health.stuck() is None
    for _ in range(STUCK_AFTER):
        health.check({"partition 3": 7})
    assert health.stuck().startswith("partition 3 has made no progress")
    for _ in range(STUCK_AFTER):
        health.check({"waiting for it": 1, "partition 3": 7})
    assert health.stuck().startswith("partition 3")
