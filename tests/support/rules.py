"""Rules from text, for tests that need no file."""

from spanwatch.rules.document import Document
from spanwatch.rules.loader import combine


def parse_rules(text, name="rules"):
    return combine([Document.parse(text, name)])
