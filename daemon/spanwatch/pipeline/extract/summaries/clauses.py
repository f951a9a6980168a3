"""Cut a sentence into clauses, in a form that is the same in every language."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

Unit = tuple[str, tuple[str, ...]]
"""A word or listed phrase, as its stems, with its word classes."""

# These classes have a part in the grammar. Every other class is only a name.
_CONNECTIVES = frozenset({"PAUSE", "CONTRAST", "WHILE", "BECAUSE", "SO", "IF", "AND", "WHETHER"})
_PERSONS = frozenset({"I", "WE", "YOU", "THEY"})
_MODALS = frozenset({"CAN", "COULD", "MODAL", "MAY", "SHOULD"})
_NEGATIONS = frozenset({"NOT", "NONE", "UNABLE"})
_AUXILIARIES = frozenset({"BE", "HAVE"})
_NEGATION_REACH = 3
"""In words that have a class: a negation passes over the others."""


class Clause(Struct, gc=False):
    """Languages differ most in where they put the person, the negation and the modal verb, so those stand apart."""

    connective: str
    tags: list[str]
    """The other word classes, in order. A negated one begins with `!`."""
    negated_words: list[str]
    person: str = ""
    negation: str = ""
    modal: str = ""

    @property
    def head(self) -> list[str]:
        return [tag for tag in (self.person, self.negation, self.modal) if tag]


def clauses_of(units: Iterable[Unit], negation_follows: bool) -> list[Clause]:
    """With `negation_follows`, a last negation covers what is before it: `Der Server antwortet nicht`."""
    clauses = [clause := Clause("", [], [])]
    reach = 0
    for word, names in units:
        if reach:
            clause.negated_words.append(word)
        for name in names:
            if name in _CONNECTIVES:
                reach = 0
                if clause.tags or clause.person or clause.negation or clause.modal:
                    clauses.append(clause := Clause(name, [], []))
                elif clause.connective in ("", "PAUSE", "AND"):
                    clause.connective = name
            elif name in _NEGATIONS:
                if name != "NOT":
                    clause.tags.append(name)
                if name == "UNABLE":
                    clause.modal = clause.modal or "CAN"
                clause.negation, reach = "NOT", _NEGATION_REACH
            elif name in _PERSONS and not clause.person:
                clause.person = name
            elif name in _MODALS and not clause.modal:
                clause.modal = name
            elif name == "DUE":
                clause.tags.append(name)
                reach = 0
            elif reach and name not in _AUXILIARIES:
                clause.tags.append("!" + name)
                reach -= 1
            else:
                clause.tags.append(name)
    for clause in clauses if negation_follows else ():
        if clause.negation and not any(tag[0] == "!" or tag in _NEGATIONS for tag in clause.tags):
            clause.tags[-2:] = map(_negated, clause.tags[-2:])
    return clauses


def outline_of(clauses: list[Clause]) -> list[str]:
    """What patterns are matched against: `^ I NOT COULD !FIND , BECAUSE SOURCE BE MISSING $`."""
    outline: list[str] = []
    for clause in clauses:
        outline.append("," if outline else "^")
        if clause.connective:
            outline.append(clause.connective)
        outline += (*clause.head, *clause.tags)
    return [*outline, "$"]


def _negated(tag: str) -> str:
    return tag if tag in _AUXILIARIES else "!" + tag
