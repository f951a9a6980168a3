"""Turn what files and requests hold into valid text."""

import chardet

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")


def encoding_of(content: bytes, *code_pages: str) -> str:
    """Choose among the forms of Unicode and these code pages. UTF-8 stands where none fits."""
    allowed, size = _UNICODE + code_pages, len(content) + 1
    found = chardet.detect(
        content, max_bytes=size, include_encodings=allowed, no_match_encoding=None, compat_names=False
    )
    return found["encoding"] or "utf-8"


def without_half_characters(text: str) -> str:
    """JSON escapes an emoji as two halves. Join those, and replace a lone half, which cannot be stored or sent."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
