"""`run_duration`: whole runs take longer, not counting time spent waiting for a person."""

from spanwatch_detectors.api import Properties, ShiftDetector, Signal

DETECTOR = ShiftDetector(
    name="run_duration",
    signals=(
        Signal("run_duration", "run duration", min_change=0.6, min_step=0.5, unit="s", log_offset=0.25, seasonal=True),
    ),
    measure=lambda run, usual: (run.seconds if run.is_whole_task else None,),
    properties=Properties(is_symptom=True, uses_tools=False),
)
