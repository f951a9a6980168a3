"""Bounds on what one request or file record may unfold into. Each lies well above real use."""

MAX_RECORDS = 250_000
"""Spans or log records in one request, with their resources and scopes. More is refused."""
MAX_JSON_CONTAINERS = 3_000_000
"""Opening braces and brackets in one JSON request. More is refused."""
MAX_RECORD_BYTES = 16 << 20
"""One span or log record in protobuf. A larger one is rejected."""
MAX_DEPTH = 30
"""Levels of lists and maps in a value. A record with more is rejected."""
MAX_ATTRIBUTES = 20_000
"""Attributes of one span. The rest count as dropped."""
MAX_EVENTS = 10_000
"""Events of one span. The rest count as dropped."""
MAX_SCOPE_NAME = 1000
"""Characters of an instrumentation library's name, which is a key of several caches."""
MAX_FILE_RECORD = 64 << 20
"""The largest part of a file that must be held whole: a protobuf message, a JSON span or a Jaeger trace."""
