"""Faults that lie in one region, pod or customer."""

from msgspec.structs import replace

from spanwatch.privacy import digest
from spanwatch_detectors.facts import Segment
from spanwatch_detectors.stats.segments import MAX_SEGMENTS, Segments
from tests.support.judging import HOUR, STORM, World, on_model, slower, sometimes, together

REGIONS = ["eu-west-1", "eu-north-1", "us-east-1", "us-west-2", "ap-south-1", "sa-east-1"]


def segment(attribute, value):
    return Segment(digest(f"{attribute}={value}"), attribute, value)


def spread(regions=REGIONS):
    def change(run, rng):
        customer = "acme" if rng.random() < 0.04 else f"customer-{rng.randrange(100)}"
        request = Segment(rng.getrandbits(48), "request.id")
        return replace(run, segments=(segment("region", rng.choice(regions)), segment("customer", customer), request))

    return change


def within(value, *changes):
    return lambda run, rng: together(*changes)(run, rng) if value in [s.value for s in run.segments] else run


def test_a_fault_in_one_region_is_one_page_that_names_it_and_resolves():
    world = World().play(200, spread()).play(90, spread(), within("eu-west-1", STORM))
    (alert,) = world.firing
    assert alert.segment == {"region": "eu-west-1"}
    assert "It is all in region=eu-west-1, 1" in alert.summary
    assert [event for event in world.events if event.alert.segment], "receivers were told"
    assert (len(world.restart().play(250, spread()).pages), world.resolutions) == (1, ["recovered"])


def test_a_fault_that_is_everywhere_names_nothing():
    world = World().play(200, spread()).play(90, spread(), sometimes(0.4, STORM))
    assert len(world.pages) == 1
    assert [event.alert.segment for event in world.events if event.alert.segment] == []


def test_a_fault_that_spreads_loses_its_name_and_pages_no_second_time():
    world = World().play(200, spread()).play(60, spread(), within("eu-west-1", STORM)).play(40, spread(), STORM)
    assert (len(world.pages), world.firing[0].segment) == (1, {})
    assert "all in" not in world.firing[0].summary


def test_a_small_customer_that_fails_every_run_pages_among_others_that_fail_now_and_then():
    usual = together(spread(), sometimes(0.04, STORM))
    world = World().play(500, usual)
    assert world.pages == []
    (alert,) = world.play(350, usual, within("acme", STORM)).pages
    assert alert.segment == {"customer": "acme"} and "customer=acme" in alert.summary
    assert world.play(300, usual, within("acme", STORM)).resolutions == []


def test_a_region_that_was_always_slower_pages_only_when_it_slows_further():
    far = within("ap-south-1", slower(2.2))
    world = World().play(500, spread(), far)
    assert world.pages == []
    (alert,) = world.play(150, spread(), far, within("ap-south-1", slower(2.2))).pages
    assert alert.segment == {"region": "ap-south-1"}


def test_the_alert_of_a_segment_that_is_gone_ends():
    world = World().play(250, spread()).play(150, spread(), within("us-east-1", slower(2.5)))
    assert world.firing[0].segment == {"region": "us-east-1"}
    assert world.play(300, spread(REGIONS[:2])).wait(HOUR).resolutions[:1] == ["expired"]


def test_a_fault_of_one_model_is_named_without_any_attribute():
    small = on_model("small-2026-01", "small")
    world = World().play(250, sometimes(0.2, small)).play(80, sometimes(0.2, small, STORM))
    assert world.firing[0].segment == {"model": "small-2026-01"}


def test_a_flood_of_unique_ids_is_bounded_and_displaces_no_small_customer():
    segments, acme = Segments(), segment("customer", "acme")
    for run in range(5000):
        watched = segments.note([Segment(run + 1, "request.id"), *[acme] * (run % 40 == 0)], run)
        assert len(segments.known) <= MAX_SEGMENTS and {key for key, _ in watched} <= {acme.key}
    assert segments.known[acme.key].runs == 125
