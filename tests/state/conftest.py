from tests.runtime.embedded.conftest import harness

__all__ = ["harness"]
