"""Turn what files and requests hold into valid text."""

import re

import chardet

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# Only after four bytes of text, since in UTF-16 and UTF-32 a final zero is part of a character.
_END_MARK = re.compile(rb"(?<=[^\0]{4})[\0\x1a]{1,4}\Z")


def encoding_of(content: bytes, *code_pages: str) -> str:
    """Choose among the forms of Unicode and these code pages. UTF-8 stands where none fits."""
    # The zeros that a crash leaves in a file, and the end mark of DOS, would make text look like binary data.
    content = _END_MARK.sub(b"", content.replace(bytes(4), b""))
    allowed, size = _UNICODE + code_pages, len(content) + 1
    found = chardet.detect(
        content, max_bytes=size, include_encodings=allowed, no_match_encoding=None, compat_names=False
    )
    return found["encoding"] or "utf-8"


def without_half_characters(text: str) -> str:
    """JSON escapes an emoji as two halves. Join those, and replace a lone half, which cannot be stored or sent."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
