"""Name the features of a sentence. Those without a small letter are shared by all languages, and learnt from all."""

from __future__ import annotations

from itertools import combinations, pairwise

from spanwatch.pipeline.extract.summaries.clauses import Clause, Unit

EVIDENCE, CONTEXT = "@", "#"
"""What the name of each sort of pattern begins with."""
IMPERSONAL = CONTEXT + "IMPERSONAL"
_PAIR_REACH = 5
_WEAK_TAGS = frozenset({"BE", "HAVE", "PAUSE", "AND", ",", "^", "$"})


def features_of(units: list[Unit], clauses: list[Clause], outline: list[str], patterns: set[str]) -> set[str]:
    """Words and their pairs learn the usual wordings; word classes carry what is learnt over to unseen ones."""
    evidence = [name for name in patterns if name[0] == EVIDENCE]
    context = [name for name in patterns if name[0] == CONTEXT]
    if not any(clause.person in ("I", "WE") for clause in clauses):
        context.append(IMPERSONAL)
    words = [word for word, _ in units if word not in ".!"]
    features = [*(evidence or [EVIDENCE]), *context, *words, *outline[1:-1]]
    features += [found + frame for found in evidence for frame in context]
    features += map(" ".join, pairwise(["^", *words]))
    features += map("+".join, pairwise([tag for tag in outline if tag != ","]))
    strong = [tag for tag in outline if tag not in _WEAK_TAGS]
    features += [f"{a}>{b}" for at, a in enumerate(strong, 1) for b in strong[at : at + _PAIR_REACH]]
    for clause in clauses:
        head, tags = "+".join(clause.head), sorted(set(clause.tags[: 2 * _PAIR_REACH]))
        features.append(f"{clause.connective}/{head}")
        features += [f"{head}:{tag}" for tag in tags]
        features += map("&".join, combinations(tags, 2))
        features += ["!" + word for word in clause.negated_words]
    return set(features)
