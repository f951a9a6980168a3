"""A request as a sketch: the buckets that its words hash to, without their order or number.

There are far more words than buckets, so a sketch tells which requests are alike and not what one says.

>>> sketch_of("Refund order 1234!") == sketch_of("order 99: refunds")
True
"""

from __future__ import annotations

import re
from zlib import crc32

import numpy as np

from spanwatch_detectors.arrays import Array

BUCKETS = 1024
END_LENGTH = 400
"""This many characters are read at each end of a request, as a question comes before or after what it is about."""
_STEM = 5
_BUCKET = np.dtype("<u2")
# Thai, Lao, Japanese and Chinese are written without spaces, so each pair of characters stands in for a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_PAIRS = re.compile(f"(?=([{_UNSPACED}]{{2}}))")
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_PUNCTUATION = str.maketrans(
    dict.fromkeys("!\"#$%&'()*+,-./:;<=>?[\\]^_`{|}~¡¿\u2018\u2019“”«»…、。\uff0c\uff01\uff1f", " ")
)


def sketch_of(text: str) -> bytes | None:
    """None for a text without words."""
    if len(text) > 2 * END_LENGTH:
        text = f"{text[:END_LENGTH]} {text[-END_LENGTH:]}"
    if "@" in text:
        text = " ".join(word for word in text.split() if "@" not in word)
    text, pairs = text.lower().translate(_PUNCTUATION), []
    if not text.isascii():
        pairs, text = _PAIRS.findall(text), _UNSPACED_RUN.sub(" ", text)
    buckets = {_bucket(word) for word in (*text.split(), *pairs)} - {-1}
    return np.array(sorted(buckets), _BUCKET).tobytes() or None


def buckets_of(sketch: bytes) -> Array:
    return np.frombuffer(sketch, _BUCKET, len(sketch) // 2).astype(np.intp) % BUCKETS


def _bucket(word: str) -> int:
    """Numbers and ids say which record is meant, and not what kind of request it is. They give -1."""
    if not word.isalpha() and any(map(str.isdigit, word)):
        return -1
    return crc32(word[:_STEM].encode("utf-8", "replace")) % BUCKETS
