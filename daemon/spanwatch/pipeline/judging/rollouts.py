"""Follow each new version or prompt while it is on trial against the incumbent's baseline."""

from __future__ import annotations

from msgspec import Struct, field

from spanwatch_detectors.api import Swap
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.deploys import Configuration, short

TRIAL_RUNS = 1000
TRIAL_SECONDS = 3600.0
"""A trial ends once it has had both this many runs and this much time."""
MAX_TRIALS = 8
_MAX_VERSIONS = 200
_SAME_ROLLOUT_SECONDS = 3600.0
_CANARY_INCUMBENT_SHARE = 0.15
_SETTLING_RUNS = 100


class Trial(Struct):
    """The first runs of a new version or prompt, which are also tested apart from the rest."""

    began: float
    first_run: int
    last_run: int
    last_at: float
    version: str | None = None
    prompts: list[str] = field(default_factory=list)
    runs: int = 0
    others: float = 0.0
    """The recent share of runs that were not this trial's."""
    settled_at: float | None = None
    """When it had run often enough that a later shift is not its doing."""

    @property
    def is_canary(self) -> bool:
        return self.others >= _CANARY_INCUMBENT_SHARE


class Rollouts(Struct):
    """The versions and prompts of one agent: which are on trial, and whose baseline each is judged against."""

    configuration: Configuration = field(default_factory=Configuration)
    trials: dict[str, Trial] = field(default_factory=dict)
    baseline_versions: dict[str, str] = field(default_factory=dict, name="lineages")
    """For each version, the accepted version whose baseline it uses. The original baseline's is empty."""
    incumbent: str = ""
    """The baseline version of most of the recent runs, by a running majority vote."""
    votes: int = field(default=0, name="lead")
    runs: int = 0

    def note(self, run: RunFacts) -> tuple[list[Swap], str | None]:
        """What changed with this run, and the trial that it is part of."""
        self.runs += 1
        swaps = self.configuration.swaps(run)
        if swaps:
            self._begin(swaps, run)
        if run.version is not None:
            self._follow(run.version)
        mine = self.trial_of(run)
        for name, trial in self.trials.items():
            trial.others += ((name != mine) - trial.others) / 10
            if name == mine:
                trial.runs, trial.last_run, trial.last_at = trial.runs + 1, self.runs, run.ended
                if trial.runs == _SETTLING_RUNS:
                    trial.settled_at = run.ended
        return swaps, mine

    def trial_of(self, run: RunFacts) -> str | None:
        for name, trial in reversed(self.trials.items()):
            if trial.version == run.version if trial.version else short(run.prompt or 0) in trial.prompts:
                return name
        return None

    def baseline_version_of(self, version: str | None) -> str:
        return self.incumbent if version is None else self.baseline_versions.get(version, self.incumbent)

    def is_withdrawn(self, name: str, at: float) -> bool:
        """Whether a deploy has been absent for far longer than its share of runs would explain."""
        trial = self.trials.get(name)
        if trial is None:
            return True
        usual_gap = (trial.last_run - trial.first_run + 1) / max(trial.runs, 1)
        return self.runs - trial.last_run > 20 * usual_gap and at - trial.last_at > 600

    def end_trials(self, at: float, blamed: set[str | None]) -> bool:
        over = [
            name
            for name, trial in self.trials.items()
            if name not in blamed
            and (
                (trial.runs >= TRIAL_RUNS and at - trial.began >= TRIAL_SECONDS)
                or (self.is_withdrawn(name, at) and at - trial.last_at >= 6 * TRIAL_SECONDS)
            )
        ]
        over += [name for name in self.trials if name not in over][:-MAX_TRIALS]
        for name in over:
            del self.trials[name]
        return bool(over)

    def accept(self, version: str) -> None:
        """Give the version, and those that come after it, a baseline of their own."""
        self.baseline_versions[version] = version
        trial = self.trials.pop(version, None)
        if trial and not trial.is_canary:
            self.incumbent = version

    def _begin(self, swaps: list[Swap], run: RunFacts) -> None:
        kinds = {swap.kind for swap in swaps}
        trial = Trial(run.ended, self.runs, self.runs, run.ended)
        if "version" in kinds and run.version is not None:
            trial.version = run.version
            if self.baseline_versions.get(run.version) != run.version:
                self.trials[run.version] = trial
        elif "prompt" in kinds and self.trial_of(run) is None:
            prompt = short(run.prompt or 0)
            recent = (t for t in self.trials.values() if t.prompts and run.ended - t.began < _SAME_ROLLOUT_SECONDS)
            trial = next(recent, None) or self.trials.setdefault(f"prompt {prompt}", trial)
            trial.prompts.append(prompt)

    def _follow(self, version: str) -> None:
        own = self.baseline_versions[version] = self.baseline_versions.pop(version, self.incumbent)
        if len(self.baseline_versions) > _MAX_VERSIONS:
            del self.baseline_versions[next(iter(self.baseline_versions))]
        if self.votes <= 0:
            self.incumbent = own
        self.votes = min(self.votes + 1, 20) if own == self.incumbent else self.votes - 1
