"""The tuned numbers of change detection. They are no settings: a maintainer varies them to measure their worth.

>>> with using(Parameters(warm_up_runs=50)):
...     active().warm_up_runs
50
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_HOUR, _DAY = 3600.0, 86400.0


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Parameters:
    """Every number that was chosen by measurement, grouped by the module that reads it. Evidence is in nats."""

    # Scores (stats/scores.py). A shape is the residual, in standard deviations, that scores one half, and the slope
    # there. Stored baselines depend on this group, so the signals that a change affects are relearnt.
    mid_shape: tuple[float, float] = (0.0, 0.9)  # This score follows the bulk of an amount's runs.
    tail_shape: tuple[float, float] = (1.2, 2.0)  # This score follows its tail.
    far_shape: tuple[float, float] = (2.6, 3.0)  # This score follows its far tail.
    log_min_deviation: float = 0.04  # An amount on a log scale is taken to vary by at least this.
    plain_min_deviation: float = 0.1  # Any other varies by at least this, or by half its `min_step` if that is less.
    max_squared_residual: float = 25  # One wild run adds no more than this many variances to its task type's spread.

    # The CUSUM (stats/cusum.py).
    stakes: tuple[float, ...] = (0.05, 0.15, 0.4, 0.75)  # Each is the best bet on a fault in that share of runs.
    max_log_return: float = 5.8  # No run wins more than this, so that an outlier is no shift.
    min_threshold: float = 8.0  # The threshold is never lower, however few the runs.
    noise_floor: float = 3.0  # A rule's `for` starts to count when the statistic passes this.
    time_slices: int = 6  # A rule's `for` is cut into this many slices, and the gain in each is capped.
    slice_divisor: float = 2.15  # The cap is the least threshold over this, so that an alert needs three slices.

    # Thresholds (stats/thresholds.py). Once an agent has changed, saying what else moved is no new page.
    ordinary_share: float = 0.1  # An ordinary test has this share of the budget of false pages.
    join_threshold: float = 0.65  # A shift that would join a firing alert needs this fraction of the threshold.
    join_seconds: float = 5 * _HOUR  # That holds this long. Keep it under the 6 hours in which alerts take in others.
    join_min_age: float = 0.33  # It holds for evidence that has been gathering for this fraction of the alert's age.
    corroboration_start: float = 0.25  # Another aspect's evidence corroborates past this fraction of the threshold.

    # The onset of a shift (stats/onset.py, observing.py, ranks.py). A test that is set back keeps part of its evidence.
    task_test_runs: int = 20  # A task type is also tested by itself once its baseline has this many runs.
    rank_max_runs: int = 8  # A task type's runs are ranked until it has more than this; then its baseline says more.
    setback: float = 0.9  # A shift that fails a check keeps this fraction of its threshold, and a small one less.
    small_shift_runs: int = 150  # Evidence this old, and past `corroboration_start`, is dropped if the shift is small.
    small_shift_size: float = 0.5  # A shift is small below this fraction of `min_change`.
    small_shift_min_runs: int = 20  # It takes this many runs that carry the signal to tell, and is checked as often.
    stale_evidence_runs: int = 2000  # With fewer, the evidence is dropped at this age.
    outlier_gain: float = 4.0  # A run that wins this much at the last stake is listed as a finding.
    extreme_score: float = 0.9999  # Past this score half as much will do, as a young baseline caps what a run can win.

    # The size of a shift, and who is behind it (stats/effect_size.py, shift.py, state.py).
    agent_rows: int = 200  # This many recent runs of an agent, and of a deploy, are kept to size shifts.
    task_rows: int = 30  # This many are kept of each task type.
    max_standard_errors: float = 3.0  # A size is discounted by one standard error, and a faint shift's by up to this.
    harmless_drift: float = 0.05  # A change of this fraction a week is discounted too.
    fading_size: float = 0.25  # The latest runs, or those outside a segment, hardly show a shift below this much of it.
    culprit_net_share: float = 0.9  # A task type or deploy is blamed if it has this share of the net excess.
    culprit_gross_share: float = 0.4  # It must also have this share of the excess of the runs that moved that way.
    culprit_min_runs: int = 3  # It must have at least this many runs.
    culprit_max_share: float = 0.6  # It must have at most this share of the runs.
    moved_divisor: float = 3  # An alert names the task types that moved by at least the average over this.

    # A shift in force (stats/ongoing.py), and whether it belongs to an open incident.
    present_runs: tuple[int, ...] = (10, 20, 60)  # Its size now is measured over one of these windows.
    present_standard_errors: float = 2.5  # A shorter window is used if it differs from the rest by this many.
    grown_standard_errors: float = 3.0  # It has grown if later runs exceed earlier ones by this many.
    grown_ratio: float = 1.5  # They must also show this many times as much of it.
    later_fault_nats: float = 4.0  # A fault pages by itself with this much evidence that it began after an alert.
    later_other_nats: float = 8.0  # A change that is no plain fault, and blames no tool or model, needs this much.
    later_nats_per_wait: float = 2.0  # Without runs to tell, each wait as long as its proof took counts this much.

    # Recovery (stats/recovery.py, shift.py). A fault's strength is how far its score has gone from the baseline to 1.
    recovery_threshold: float = 0.8  # Recovery needs this fraction of the threshold.
    recovery_runs: int = 20  # It also needs this many runs, as a few prove only that a total failure has eased.
    recovery_seconds: float = 4 * _HOUR  # Fewer runs will do if they span this long.
    recovery_remainder: float = 0.4  # A shift is over when less than this fraction of it is left.
    recovery_size: float = 0.5  # What is surely left must also be under this fraction of `min_change`.
    recovery_late_share: float = 2 / 3  # If only this last share of the runs is clean, the test starts again.
    recovery_stake: float = 0.9  # This is the stake against the faulty level.
    recovery_max_log_return: float = 2.0  # No run wins more than this.
    rare_fault_divisor: float = 3  # A fault was unknown before if its baseline is under `min_step` over this.
    rare_fault_remainder: float = 0.1  # Such a fault is over only when less than this fraction of it is left.
    strength_per_stake: float = 0.8  # The first guess at the strength is this times the stake that found the shift.
    strength_guess_runs: int = 20  # The guess is worth half of the shift's runs, counting at most this many.
    max_faulty_score: float = 0.99  # The score expected of a faulty run is capped at this.
    relearnt_standard_errors: float = 2.0  # Without a baseline, the mean must be back by this many standard errors.

    # The baseline (stats/baseline.py). The intraclass correlation (ICC) says how much task types differ in a column.
    warm_up_runs: int = 30  # A signal is tested once this many runs have carried it.
    memory_seconds: float = 8 * _DAY  # A run's weight falls by a factor of e in this time.
    agent_min_runs: float = 300.0  # Age never shrinks an agent's baseline below this many runs.
    agent_max_runs: float = 2000.0  # It never grows past this many.
    task_min_runs: float = 12.0  # Age never shrinks a task type's baseline below this many runs.
    task_max_runs: float = 1000.0  # It never grows past this many.
    thin_runs: int = 4  # A task type with fewer runs is expected to show as much novelty as other new ones did.
    habit_waiting_weight: float = 0.5  # A run that waits to be learnt counts this much in the forecast of a habit.
    variance_prior_runs: float = 6.0  # The agent's variance counts as this many runs in a task type's.
    fault_pseudocount: float = 0.15  # This many hits are added to a fault's score, since the unseen may still happen.
    score_pseudocount: float = 0.5  # This many are added to any other score.
    amount_score_floor: float = 0.9  # A task type's mean score of an amount is at least this fraction of the agent's.
    other_score_floor: float = 0.3  # Any other mean score is at least this fraction of the agent's.
    settling_pace: float = 3.0  # A settling signal fades this many times faster than runs are added.
    settling_grace_runs: float = 10.0  # It fades as if there were this many more runs, which spares the first ones.
    icc_prior: float = 0.5  # This ICC is assumed at first.
    icc_prior_runs: float = 5.0  # The assumption is worth this many runs.
    icc_bounds: tuple[float, float] = (0.02, 0.95)  # The estimate is kept within these.
    refit_max_interval: int = 16  # The interval between fits grows to this many runs.

    # Topics (stats/topics.py, takeover.py).
    topic_similarity: float = 0.35  # A request joins a topic if the cosine of their TF-IDF vectors is at least this.
    takeover_runs: float = 100.0  # Requests were reworded if established topics miss this many of their usual runs.
    takeover_setback: float = 4.0  # Each run that they do have makes up for this many, and no pause counts for more.

    # Seasons and creep (stats/seasons.py, creep.py).
    season_standard_errors: float = 2.5  # An earlier day counts if it was this far from the baseline at this hour.
    creep_min_change: float = 0.35  # Slow change pages at this fraction, or at `min_change` if that is more.

    # Segments (stats/segments.py, segment_tests.py).
    segment_min_evidence: float = 1.0  # A segment's test is kept while it has this much.
    segment_naming_nats: float = 8.0  # A segment is named with this much evidence that the other runs differ.

    # Slow drift of task types that seldom run (stats/drift.py). Steps are on the log scale.
    seldom_margin_runs: float = 1.5  # A task type runs seldom while it is within this of `task_min_runs`.
    drift_follow_days: float = 3.0  # The baselines follow a drift with this time constant.
    drift_prior_runs: float = 20.0  # A day's drift is half trusted when this many runs show it.
    drift_max_per_run: float = 1.0  # One run's residual counts up to this.
    drift_max_per_day: float = 0.03  # The baselines move by at most this in a day.

    # When runs are learnt (stats/pending.py).
    suspicion: float = 0.5  # Nothing is learnt while evidence is above this fraction of the threshold.
    delay_runs: int = 80  # A run waits for this many later ones.
    delay_share: float = 0.15  # It waits for at most this share of the baseline's runs, as a young one can spare few.
    min_delay_seconds: float = 600.0  # It waits at least this long, once the baseline has `agent_min_runs`.
    max_delay_seconds: float = _DAY  # After this long it no longer waits for later runs.
    max_pending: int = 400  # Past this many waiting runs, the oldest is learnt even under suspicion.
    releases_per_run: int = 4  # Each new run lets at most this many waiting ones be learnt.
    onset_margin_runs: int = 5  # An onset is an estimate, so this many runs before it are not learnt either.
    burst_interval_seconds: float = _DAY  # A move that is over within `for` is not learnt, once in this time.
    sparse_from_runs: int = 200  # With this many learnt, waiting runs leave a sparse signal's forecast.
    spacing_seconds: float = 30.0  # A busy task type gives one run this often, so that its baseline spans hours.
    spacing_from_runs: int = 500  # Until it has this many runs it gives all, or many would be tested against a few.

    # Which runs are tested (stats/sampling.py). docs/limits.md states the first two.
    runs_per_second: float = 2.0  # More runs than this say nothing new in the minutes that a shift must last.
    burst_runs: float = 2000.0  # A burst of this many is tested in full.
    quiet_seconds: float = 30.0  # A task type that has not been tested for this long is tested regardless.
    rate_max_gap_seconds: float = 7 * _DAY  # A pause counts up to this in the rate of runs, which sets the threshold.
    rate_memory_seconds: float = 14 * _DAY  # The counts behind that rate are halved when they span this long.
    rate_min_runs: int = 100  # They are not halved with this many runs or fewer.
    rate_prior_seconds: float = 60  # The rate starts from one run in this time.
    conversation_seconds: float = 6 * _HOUR  # After this long, a conversation's id counts as a new conversation.
    max_turns: int = 300  # An id with this many turns names a process, and its runs count in full.
    first_turns_learnt: int = 20  # This many turns of a conversation are learnt.
    later_turn_interval: int = 10  # After those, one in this many is.
    vote_runs: int = 30  # An agent's first this many runs vote on whether one id names the whole process.
    vote_lead: int = 15  # The id needs this lead.

    # Fingerprints (stats/fingerprint.py). Residuals are in standard deviations.
    fingerprint_from_runs: int = 10  # A fingerprint is measured once the baseline has this many runs.
    feature_min_variance: float = 0.02  # This is added to each feature's variance.
    feature_max_residual: float = 4  # A feature's residual counts up to this.
    fingerprint_rate: float = 0.035  # Each run has this weight in the moving mean of residuals.
    fingerprint_noise: float = 0.03  # Mean residuals whose square is under this are mostly chance, and are shrunk.
    fingerprint_ridge: float = 1.0  # This is added to the covariance's diagonal to find the direction.
    fingerprint_variance_ridge: float = 0.3  # This is added to it to find the variance along that direction.
    covariance_prior_runs: float = 20.0  # The assumption that features are independent is worth this many runs.
    covariance_max_runs: float = 1500.0  # The covariance remembers this many runs.
    covariance_batch: int = 64  # It is updated once in this many runs, or sooner while it has had fewer.

    # Traits and specimens (features/frequencies.py, nearest.py).
    tally_max_runs: int = 1000  # A tally's counts are halved when it has this many runs.
    tally_min_count: float = 0.1  # A trait whose count has fallen to this is then forgotten.
    spreading_runs: int = 30  # A new trait is spreading if it was shown twice within this many runs.
    spreading_min_count: int = 6  # It is also spreading once this many runs have shown it, however long ago.
    spreading_min_share: float = 0.02  # Those must be this share of the runs since its first.
    newcomer_common_runs: int = 4  # A new trait that this many runs showed stays new when the first is learnt.
    newcomer_learnt_runs: int = 5  # It stays new until this many are learnt.
    specimen_max_rise: float = 0.002  # A repeat raises a specimen's amount by up to this, to forget outliers slowly.

    # Comparisons with one tool or model (builtin/).
    known_runs: int = 8  # A tool, a model or a task type's answers are known once this many runs have shown them.
    well_known_runs: int = 20  # After this many, a tool's results can be said to be always or never so.
    always_share: float = 0.97  # A field was always there if this share of the results had it.
    rare_share: float = 0.05  # An empty result, a model or an answer in prose is wholly unusual below this share.
    common_share: float = 0.25  # It is not unusual at all above this share.
    latency_fit_deviations: float = 1.5  # A model's time is fitted to output lengths this close to their mean.

    # Runs that never end (builtin/unfinished_runs.py).
    unfinished_threshold: float = 12.0  # A rise needs this evidence.
    unfinished_minutes: int = 5  # It must show in this many different minutes.
    unfinished_min_step: float = 0.05  # The share must double, and rise by this.

    # Surges (builtin/traffic.py).
    surge_factor: float = 3.0  # An hour must have this many times the usual runs.
    surge_min_runs: int = 30  # It must have this many more.
    surge_deviations: float = (
        4.0  # On top of those, it must have this many standard deviations of a Poisson count more.
    )

    # New versions, prompts and tools (features/deploys.py). Churn is the recent share of runs with an unseen value.
    deploy_settling_runs: int = 10  # An unseen value is a change only after this many runs.
    deploy_max_churn: float = 0.15  # It is none at this churn, as with a prompt that embeds the request.
    deploy_churn_runs: int = 30  # Churn is averaged over this many runs.


_stack = [Parameters()]


def active() -> Parameters:
    return _stack[-1]


@contextmanager
def using(parameters: Parameters) -> Iterator[None]:
    """Run the block with other parameters, in the whole process. Create and use the judge within it."""
    _stack.append(parameters)
    try:
        yield
    finally:
        _stack.pop()
