"""Reduce content to what may be kept: digests and short redacted excerpts.

Every repeat in these patterns is bounded or cannot be entered twice, so the work is linear in the text.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache, partial
from hashlib import blake2b
from zlib import crc32

import re2

EXCERPT_LENGTH = 240
NAME_LENGTH = 200

_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]++(?:@|%40)[\w-]{1,63}+(?:\.[\w-]{1,63}+){1,8}")
_CARD = re.compile(r"(?<![^\W_])(?<!\d-)\d(?:[ .\xa0-]?\d){12,18}(?!\w)")
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?\b")
_PHONE = re.compile(
    r"""(?<![\w+])(?<!\d[.,:/-])(?<![^\W\d]-)
      (?:\+[1-9](?:[\ .\xa0()-]{0,2}\d){7,14}
        |(?:1[\ .-])?(?:\([2-9]\d\d\)\ ?\d{3}[\ .-]|[2-9]\d\d([\ .-])\d{3}\1)\d{4}
        |\(?0[1-9]\d{0,3}(?:\)\ ?|\ )\d(?:[\ -]?\d){6,8})
      (?!\w|[.,:/-]\d)""",
    re.X,
)
_NAMED_PHONE = re.compile(
    r"""((?:phone|mobile|fax|\btel)(?:[ _]?(?:number|no))?(?:\ is)?[\\"':=. ]{1,6})
      \(?\d(?:[ .()/-]{0,2}\d){6,14}(?!\w)""",
    re.I | re.X,
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[^-]{0,10}-----.*?(?:-----END [A-Z ]{1,50}-----|\Z)", re.S
)
_URL_LOGIN = re.compile(r"(?<=://)[^\s/@:]{0,200}+:[^\s/]{1,200}(?=@)")
_NAMED_SECRET = re.compile(
    r"""((?:(?:api|access|secret|private|account)[ _-]?key|[?&]key|(?-i:_KEY)|cookie
        |token|secret|passw(?:or)?d|pwd|credentials?|signature
        |authorization(?=\\?["']?\ ?[:=]\ ?\\?["']?(?:basic|bearer|token)))
        \\?["']?\ {0,3}[:=]\ {0,3}\\?["']?(?:(?:basic|bearer|token)\ )?
      |--(?:password|token|api-key)\ (?!-)
      |\bbearer\ (?=[\w.~+/-]{12})
      |(?:password|api\ key|token)\ (?:is|to)\ ["'`]?(?=[^\s\d]{0,40}\d))
      (?:(?<=")[^"\\\n]{4,200}+(?=\\?")|[^\s"'`,;&\\]{4,})""",
    re.I | re.X,
)
_LONG_WORD = re.compile(r"[A-Za-z0-9_+=/-]{16,}(?:\.[A-Za-z0-9_+=/-]{6,})*")
_KEY_PREFIX = re.compile(
    r"(?:^|[=/])(?:[spr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|AKIA|ASIA|AIza|hf_|npm_|whsec_|eyJ"
    r"|gsk_|services/T\w{4,12}/B)"
)
_UNBROKEN = re.compile(r"[A-Za-z0-9+/]{32,}")
_DIGIT, _FOUR_DIGITS = re.compile(r"\d"), re.compile(r"\d{4}")
_FEWEST_ACCOUNT_DIGITS = 12
_new_hasher = blake2b(digest_size=6).copy


def digest(text: str | bytes) -> int:
    """A hash of 48 bits, which JSON carries exactly; the same in every process."""
    hasher = _new_hasher()
    hasher.update(text.encode("utf-8", "replace") if isinstance(text, str) else text)
    return int.from_bytes(hasher.digest())


def fingerprint(data: bytes) -> int:
    """A faster digest, for long content that is only compared with other calls' and never by a policy."""
    return crc32(data) << 16 | len(data) & 0xFFFF


def redact(text: str) -> str:
    """The text without email addresses, phone numbers, keys, and card or bank account numbers."""
    for hinted in sorted(_HINTS.Match(text.encode("utf-8", "replace")) or ()):
        text = _REDACTIONS[hinted][1](text)
    return text


def excerpt(text: str, length: int = EXCERPT_LENGTH) -> str:
    """The redacted start of a text."""
    if len(text) <= length:
        return redact(text)
    # Read on past the cut, and give up the last word: half a secret is not recognised as one.
    window = text[: length + 80]
    if len(window) < len(text):
        window = window.rpartition(" ")[0].rstrip("0123456789 -+()") or window[: length // 8]
    kept = redact(window)
    return kept if len(kept) <= length and len(window) == len(text) else kept[: length - 1] + "…"


def safe_name(text: str) -> str:
    """A name that is kept as text. Names that differ still differ once they are cut or redacted."""
    return safe_short_name(text) if len(text) <= NAME_LENGTH else _with_digest(excerpt(text, NAME_LENGTH - 9), text)


@lru_cache(maxsize=32_768)
def safe_short_name(text: str) -> str:
    """`safe_name` for a name of at most `NAME_LENGTH`; the cache would hold a longer one whole."""
    kept = redact(text)
    return text if kept == text else _with_digest(kept, text)


def _with_digest(kept: str, original: str) -> str:
    return f"{kept}#{digest(original) & 0xFFFFFFFF:08x}"


def _without_key(match: re.Match[str]) -> str:
    word = match[0]
    if _KEY_PREFIX.search(word):
        return "[key]"
    for unbroken in _UNBROKEN.findall(word):
        # A path is mostly lower case; base64 is not.
        is_base64 = min(sum(map(str.isupper, unbroken)), 2 * sum(map(str.islower, unbroken))) > len(unbroken) / 4
        if is_base64 or any(len(part) >= 32 and sum(map(str.isdigit, part)) > 1 for part in unbroken.split("/")):
            return "[key]"
    return word


def _without_accounts(text: str) -> str:
    if len(_DIGIT.findall(text)) < _FEWEST_ACCOUNT_DIGITS or not _FOUR_DIGITS.search(text):
        return text
    return _CARD.sub(_without_card, _IBAN.sub("[account]", text))


def _without_card(match: re.Match[str]) -> str:
    """Grouped digits are always a card. Unbroken ones may be an order number, unless the Luhn check passes."""
    number = match[0]
    if re.match(r"\d{4}\D\d{4,6}\D\d{4}", number) or (number.isdigit() and len(number) in (15, 16)):
        return "[card]"
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    checksum = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return "[card]" if checksum % 10 == 0 or re.match(r"\d{16}\D", number) else number


# These searches are slow where they find nothing. So each has a hint, which fits at least all that it could change,
# and RE2 looks for all hints in one pass.
_REDACTIONS: tuple[tuple[str, Callable[[str], str]], ...] = (
    (r"-----BEGIN", partial(_PRIVATE_KEY.sub, "[key]")),
    (r"@", partial(_URL_LOGIN.sub, "[key]")),
    (r"@|%40", partial(_EMAIL.sub, "[email]")),
    (
        r"(?i)token|secret|passw|pwd|bearer|authorization|credential|cookie|signature|key(?:[^a-z]|$)",
        partial(_NAMED_SECRET.sub, r"\1[key]"),
    ),
    (r"\d(?:[ .\xa0-]?\d){12}|[A-Z]{2}\d\d ?[A-Z0-9]{4}", _without_accounts),
    (r"(?i)(?:phone|mobile|fax|tel)\D{1,17}\d", partial(_NAMED_PHONE.sub, r"\1[phone]")),
    (
        r"\+\d(?:[ .\xa0()-]{0,2}\d){7}|\d{3}[) .-]{1,2}\d{3}[ .-]\d{4}|0\d{1,4}[) ]{1,2}\d(?:[ -]?\d){6}",
        partial(_PHONE.sub, "[phone]"),
    ),
    (r"[A-Za-z0-9_+=/-]{16}", partial(_LONG_WORD.sub, _without_key)),
)
_HINTS = re2.Set.SearchSet()
for _hint, _ in _REDACTIONS:
    # RE2's own \d is only 0 to 9, and it does not take Turkish dotted and dotless letters for an i.
    _HINTS.Add(re.sub("(?<=[a-z])i", "[i\u0130\u0131]", _hint.replace(r"\d", r"\p{Nd}")))
_HINTS.Compile()
