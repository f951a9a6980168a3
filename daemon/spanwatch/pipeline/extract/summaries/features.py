"""Turn a tokenised sentence into the names of its features."""

from __future__ import annotations

from itertools import compress, count, pairwise

from spanwatch.pipeline.extract.summaries.language import Language
from spanwatch.pipeline.extract.summaries.patterns import Patterns

_LONGEST_PHRASE = 4
_NEGATION_REACH = 3
"""In words that have a class: a negation passes over the others."""
_PAIR_REACH = 5
# Classes with a part in the grammar. Every other class is only a name.
_NEGATIONS = frozenset({"not", "none", "unable"})
_CLAUSE_ENDS = frozenset({"pause", "contrast", "because", "so", "if"})
_TRANSPARENT = frozenset({"be", "have", "modal", "can", "could"})
_WEAK_TAGS = frozenset({"BE", "HAVE", "PAUSE"})


class Featurizer:
    """Words and their pairs learn the usual wordings; word classes carry what is learnt over to unseen ones."""

    def __init__(self, language: Language) -> None:
        self._classes = {"_".join(stems): name for stems, name in language.classes.items()}
        self._phrase_openings = {stems[:2] for stems in language.classes if len(stems) > 1}
        names = dict.fromkeys([*language.classes.values(), *sorted(_CLAUSE_ENDS)])
        self._tags = {name: name.upper() for name in names}
        evidence = {f"@{name.upper()}": text for name, text in language.evidence.items()}
        context = {f"#{name.upper()}": text for name, text in language.context.items()}
        self._evidence = Patterns(evidence, names, _CLAUSE_ENDS)
        self._context = Patterns(context, names, _CLAUSE_ENDS)

    def __call__(self, stems: list[str]) -> list[str]:
        """Empty for a sentence that fits no pattern of evidence. A feature may be listed more than once."""
        units = self._units(stems)
        names = list(map(self._classes.get, units))
        evidence = self._evidence.found_in(names)
        if not evidence:
            return []
        context = self._context.found_in(names)
        features = [*evidence, *context, *[found + frame for found in evidence for frame in context], *stems]
        features += map(" ".join, pairwise(["^", *stems]))
        return features + self._sequences(units, names)

    def _sequences(self, units: list[str], names: list[str | None]) -> list[str]:
        features: list[str] = []
        tags: list[str] = []
        negated = 0
        previous_word = previous_tag = "^"
        for word, name in zip(units, names, strict=True):
            tag = self._tags[name] if name else ""
            if negated:
                if name in _CLAUSE_ENDS:
                    negated = 0
                elif name not in _TRANSPARENT:
                    features.append("!" + word)
                    if name:
                        tag = "!" + tag
                        negated -= 1
            if tag:
                if name in _NEGATIONS:
                    negated = _NEGATION_REACH
                tags.append(tag)
                features.append(f"{previous_word} {tag}")
            if previous_tag:
                features.append(f"{previous_tag} {word}")
            previous_word, previous_tag = word, tag
        features += tags
        chain = ["^", *tags, "$"]
        features += map("+".join, pairwise(chain))
        features += map("+".join, zip(chain, chain[1:], chain[2:], strict=False))
        strong = [tag for tag in tags if tag not in _WEAK_TAGS]
        features += [f"{a}>{b}" for at, a in enumerate(strong, 1) for b in strong[at : at + _PAIR_REACH]]
        return features

    def _units(self, stems: list[str]) -> list[str]:
        """Words and listed phrases, longest first."""
        units: list[str] = []
        done = 0
        for at in compress(count(), map(self._phrase_openings.__contains__, pairwise(stems))):
            for end in range(min(at + _LONGEST_PHRASE, len(stems)), at + 1, -1) if at >= done else ():
                if (phrase := "_".join(stems[at:end])) in self._classes:
                    units += (*stems[done:at], phrase)
                    done = end
                    break
        return units + stems[done:]
