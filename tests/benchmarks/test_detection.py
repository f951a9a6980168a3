import sys

from benchmarks.detection import scoring, tuned
from benchmarks.detection.streams import Page, Run, Stream


def test_a_simulated_fault_is_scored_through_replay_without_a_corpus():
    wanted = {"flaky-upstream #0", "short #0"}
    agents = {name: stream for name, stream in scoring.build(None, 0, "lab").items() if stream.name in wanted}
    figures = scoring.report(agents, scoring.replay([sys.executable, "-m", "spanwatch"], agents))
    assert (figures["study"]["named"], figures["study-control"]["false_pages"]) == (1, 0)
    never_warm = tuned.command_with(tuned.parameters_from(["warm_up_runs=100000"]))
    assert scoring.report(agents, scoring.replay(never_warm, agents))["study"]["named"] == 0


def test_a_page_before_the_change_is_false_and_a_miss_counts_as_the_whole_change():
    stream = Stream("fault", "x", [Run("a", (), "")] * 100, change_at=60, diagnosis="retry_storm")
    early, due = Page(59, ("retry_storm",)), Page(64, ("retry_storm",))
    missed, caught = scoring.judge(stream, [early]), scoring.judge(stream, [due])
    assert (len(missed["false"]), missed["named"], missed["delay"]) == (1, False, 40)
    assert (len(caught["false"]), caught["named"], caught["delay"]) == (0, True, 5)
