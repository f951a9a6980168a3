"""Say in plain words what moved."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from spanwatch.formatting import ALERT_TIME, figure, moment
from spanwatch.pipeline.alerts.model import Change, Evidence
from spanwatch_detectors.features.blame import listed

_CHANGE_NAMES = {"model": "A model change", "requested_model": "A model change", "reading": "An upgrade"}
_MAX_OTHERS = 3
_SPREAD = " It has spread, and is now in "


def movement(label: str, unit: str, before: float | None, now: float, rose: bool) -> str:
    label = label[0].upper() + label[1:]
    if before is None or unit == "sd":
        return f"{label} reached {figure(now, unit)}"
    start = figure(before, unit)
    if unit == "" and abs(before) < min(0.01, abs(now) / 20):
        start = "almost 0" if abs(before) > abs(now) / 1e4 else "0"
    text = f"{label} {'rose' if rose else 'fell'} from {start} to {figure(now, unit)}"
    if unit in ("", "s") and before > 0 and now / before < 10:
        text += f" ({now / before - 1:+.0%})"
    return text


def sentence(statement: str, since: float, task_types: Sequence[str], detail: str = "", word: str = "since") -> str:
    where = f" in {listed(task_types)}" if task_types else ""
    return f"{statement}{',' if word == 'at' else ''}{where} {word} {moment(since, ALERT_TIME)}. {detail}".strip()


def at_firing(value: float, unit: str) -> str:
    return f"When the rule fired it was {figure(value, unit)}."


def eased(worst: Evidence, now: float) -> tuple[str, str]:
    """The statement and text of evidence whose figure has come most of the way back."""
    value = figure(now, worst.unit)
    return f"{worst.statement}, and is now {value}", f"{worst.text} In the latest runs it is {value}."


def spread(text: str, task_types: Sequence[str]) -> str:
    return f"{text.partition(_SPREAD)[0]}{_SPREAD}{listed(task_types)}."


def _named(item: Evidence, said: str) -> str:
    """The statement, with the tool or model at fault if the summary has not named it."""
    is_named = not item.subject or item.subject in said + item.statement
    return item.statement if is_named else f"{item.statement} for {item.subject}"


def _clauses(title: str, evidence: Sequence[Evidence], most: int, said: str) -> list[str]:
    if not evidence:
        return []
    # A statement that opens with an acronym keeps its capital.
    statements = [_named(item, said) for item in evidence[:most]]
    clauses = [text if text[:2].isupper() and text[1:2] != " " else text[:1].lower() + text[1:] for text in statements]
    rest = [f"and {len(evidence) - most} more"] if len(evidence) > most else []
    return [f"{title}: {'; '.join(clauses + rest)}."]


def _quoted(title: str, quote: str) -> str:
    return f'{title}: "{quote}"' + ("" if quote.endswith((".", "!", "?")) else ".")


def _examples(lead: Evidence) -> list[str]:
    if lead.answers:
        return [_quoted("An earlier answer", lead.answers.earlier), _quoted("A recent one", lead.answers.recent)]
    return [_quoted("For example", quote) for quote in lead.quotes[:1]]


def summary(
    evidence: Sequence[Evidence],
    changes: Sequence[Change],
    quoted: Collection[str] = (),
    held_since: float | None = None,
    caveat: str = "",
) -> str:
    """`evidence` has the likeliest cause first. The detectors in `quoted` are quoted even when they do not lead."""
    # Of a detector's shifts one is enough, whereas each alarm is a fact of its own.
    distinct: dict[str, Evidence] = {}
    for item in evidence:
        distinct.setdefault(item.statement if item.current is None else item.detector, item)
    lead, *others = distinct.values()
    firing = [item for item in others if not item.is_over]
    parts = [lead.text, *_examples(lead)]
    if held_since is not None:
        parts.append(f"It stopped at {moment(held_since, ALERT_TIME)}, and the alert stays up in case it returns.")
    parts += _clauses("Also", firing, _MAX_OTHERS, lead.text)
    parts += [_quoted("The agent said", item.quotes[0]) for item in firing if item.detector in quoted and item.quotes]
    parts += _clauses("Now over", [item for item in others if item.recovered], 1, lead.text)
    parts += _clauses("Accepted as normal", [item for item in others if item.resolution == "accepted"], 1, lead.text)
    for change in changes:
        if not any(change.text in item.text for item in evidence):
            kind = _CHANGE_NAMES.get(change.kind, "A deploy")
            parts.append(f"{kind} preceded this, at {moment(change.at, ALERT_TIME)}: {change.text}.")
    return " ".join([*parts, caveat]).strip()
