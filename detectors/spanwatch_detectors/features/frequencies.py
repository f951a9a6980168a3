"""Bounded counts of the things that runs show, such as the tools that they call."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from heapq import nlargest

from msgspec import Struct, field

from spanwatch_detectors.features.nearest import Specimens
from spanwatch_detectors.parameters import active
from spanwatch_detectors.sharing import shared

MAX_TRAITS = 1000
MAX_NEWCOMERS = 200


class Newcomer(Struct, array_like=True, gc=False):
    """A trait that the baseline lacks, and the numbers of the runs that showed it."""

    first: int
    last: int
    before_last: int = 0
    runs: int = 1

    def is_spreading(self, run: int) -> bool:
        """Any rare thing comes up twice now and then, so the two must be recent, or be followed by many more."""
        p = active()
        if self.runs >= max(p.spreading_min_count, p.spreading_min_share * (run - self.first)):
            return True
        return self.runs > 1 and run - self.before_last < p.spreading_runs


class Tally(Struct, omit_defaults=True):
    """How many runs showed each trait, and the sum of its values. All are halved now and then, so old runs fade."""

    runs: float = 0.0
    counts: dict[str, float] = field(default_factory=dict)
    sums: dict[str, float] = field(default_factory=dict)
    newcomers: dict[str, Newcomer] = field(default_factory=dict)
    noticed: int = 0
    entered: dict[str, float] = field(default_factory=dict)
    """For each trait that the first runs lacked, how many runs came before it."""

    def share(self, trait: str) -> float:
        """The fraction of the baseline's runs that showed the trait."""
        return self.counts.get(trait, 0.0) / self.runs if self.runs else 0.0

    def mean(self, trait: str) -> float | None:
        count = self.counts.get(trait)
        return self.sums.get(trait, 0.0) / count if count else None

    def is_spreading(self, trait: str) -> bool:
        """Whether the trait is unknown to the baseline, yet shown by several recent runs."""
        return trait in self.newcomers and self.newcomers[trait].is_spreading(self.noticed)

    def notice(self, traits: Iterable[str]) -> None:
        """Note the traits of a run that has been tested and is not learnt yet."""
        run = self.noticed = self.noticed + 1
        counts, newcomers = self.counts, self.newcomers
        for trait in traits:
            if trait not in counts or trait in newcomers:
                seen = newcomers.pop(trait, None)
                newcomers[trait] = Newcomer(seen.first, run, seen.last, seen.runs + 1) if seen else Newcomer(run, run)
                if len(newcomers) > MAX_NEWCOMERS:
                    del newcomers[next(iter(newcomers))]

    def learn(self, traits: Mapping[str, float], vetted: bool = True) -> int:
        """Count a run's traits, and return how many others made room. Unless `vetted`, its newcomers stay new."""
        self.runs += 1
        counts, sums = self.counts, self.sums
        for trait, value in traits.items():
            if (count := counts.get(trait)) is None:
                trait = shared(trait)
                if self.runs > active().warm_up_runs:
                    self.entered[trait] = self.runs - 1
            counts[trait] = (count or 0.0) + 1.0
            if value:
                sums[trait] = sums.get(trait, 0.0) + value
        if vetted and self.newcomers:
            self._settle_newcomers(traits)
        if self.runs >= active().tally_max_runs:
            self.runs /= 2
            self._keep([trait for trait, count in counts.items() if count > active().tally_min_count], 0.5)
        elif len(counts) > MAX_TRAITS:
            self._keep(nlargest(MAX_TRAITS * 3 // 4, reversed(counts), key=counts.__getitem__), 1.0)
            return len(counts) - len(self.counts)
        return 0

    def _settle_newcomers(self, traits: Iterable[str]) -> None:
        """A trait that has been spreading must be learnt a few times, or the first time would end its test."""
        p = active()
        for trait in traits:
            seen = self.newcomers.get(trait)
            if seen and (seen.runs < p.newcomer_common_runs or self.counts[trait] >= p.newcomer_learnt_runs):
                del self.newcomers[trait]

    def _keep(self, traits: list[str], weight: float) -> None:
        self.counts = {trait: self.counts[trait] * weight for trait in traits}
        self.sums = {trait: self.sums[trait] * weight for trait in traits if trait in self.sums}
        self.entered = {trait: self.entered[trait] * weight for trait in traits if trait in self.entered}


class Usual(Struct, gc=False):
    """One detector's traits in the baseline. For reading only."""

    agent: Tally
    task: Tally
    specimens: Specimens | None = None
    """The task type's sample of runs."""
    own: Mapping[str, float] | None = None
    """In `measure`, the traits of the run itself."""


NOTHING = Tally()
UNKNOWN = Usual(NOTHING, NOTHING)
