"""The statistics behind shift detectors. The engine uses only what is named here, and none of it is public."""

from spanwatch_detectors.stats.creep import Crept
from spanwatch_detectors.stats.layout import Layout
from spanwatch_detectors.stats.levels import SignalLevel
from spanwatch_detectors.stats.monitor import Monitor
from spanwatch_detectors.stats.observing import MonitorResult, Outlier
from spanwatch_detectors.stats.past_runs import fill_windows, learn_late_signals
from spanwatch_detectors.stats.rule_group import FixedLimits, GroupedRule, Observation, RuleGroup
from spanwatch_detectors.stats.shift import Shift
from spanwatch_detectors.stats.strata import Placement
from spanwatch_detectors.stats.time_window import TimeWindow

__all__ = [
    "Crept",
    "FixedLimits",
    "GroupedRule",
    "Layout",
    "Monitor",
    "MonitorResult",
    "Observation",
    "Outlier",
    "Placement",
    "RuleGroup",
    "Shift",
    "SignalLevel",
    "TimeWindow",
    "fill_windows",
    "learn_late_signals",
]
