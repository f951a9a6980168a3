"""Find the state that `baseline` and `state` act on: a running daemon's, or a data directory that none holds."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from spanwatch.edges.web.client import ApiClient, NotListening
from spanwatch.edges.web.lookup import choose_agent, unknown
from spanwatch.edges.web.problem import Problem
from spanwatch.errors import UserError
from spanwatch.pipeline.judging.inputs import Accept, ImportBaseline, Reset
from spanwatch.rules.loader import load_rules
from spanwatch.runtime.embedded.lock import DirectoryInUse
from spanwatch.runtime.embedded.offline import OfflineState
from spanwatch.runtime.embedded.settings import EmbeddedSettings
from spanwatch.runtime.embedded.store import FILE_NAME, Store
from spanwatch.runtime.wiring import uses_kafka
from spanwatch.settings import CoreSettings, load_settings
from spanwatch_detectors.facts import AgentKey


class DirectoryClient:
    """A stand-in for `ApiClient` that works on a data directory."""

    def __init__(self, state: OfflineState) -> None:
        self._state = state

    def agents(self) -> list[AgentKey]:
        return list(self._state.judge.keys())

    def export_agent(self, key: AgentKey) -> bytes:
        return self._state.judge.export_agent(key) or b""

    def import_agent(self, key: AgentKey, state: bytes) -> None:
        self._state.send_command(ImportBaseline(agent=key, state=state))

    def accept(
        self,
        agent: str,
        environment: str | None,
        namespace: str | None,
        *,
        task_type: str | None,
        rule: str | None,
        version: str | None,
    ) -> AgentKey:
        key = self._find(agent, environment, namespace, task_type, rule)
        self._state.send_command(Accept(agent=key, task_type=task_type, rule=rule, version=version))
        return key

    def reset(self, agent: str, environment: str | None, namespace: str | None, *, task_type: str | None) -> AgentKey:
        key = self._find(agent, environment, namespace, task_type, None)
        self._state.send_command(Reset(agent=key, task_type=task_type))
        return key

    def _find(
        self, agent: str, environment: str | None, namespace: str | None, task_type: str | None, rule: str | None
    ) -> AgentKey:
        try:
            key = choose_agent(self.agents(), agent, environment, namespace)
        except Problem as problem:
            raise UserError(str(problem)) from None
        view = self._state.judge.agent(key)
        assert view is not None
        task_types, rules = [known.name for known in view.task_types], [known.rule for known in view.rules]
        for what, name, names in (("task type", task_type, task_types), ("rule", rule, rules)):
            if name is not None and name not in names:
                raise UserError(str(unknown(what, name, names)))
        return key


@contextmanager
def target(url: str | None, *, create: bool = False) -> Iterator[tuple[ApiClient | DirectoryClient, str]]:
    """The client, and the place in words. `create` allows a data directory without state."""
    api = ApiClient(url)
    store = None if url or uses_kafka() else _unlocked_store(api, create)
    if store is None:
        yield api, f"the daemon at {api.url}"
        return
    with closing(store):
        core = load_settings(CoreSettings)
        yield DirectoryClient(OfflineState(store, load_rules(core.rules), core)), str(store.path)


def _unlocked_store(api: ApiClient, create: bool) -> Store | None:
    settings = load_settings(EmbeddedSettings)
    # A directory that was named wins over whichever daemon happens to listen at the web address.
    if "data_dir" not in settings.model_fields_set:
        with suppress(NotListening):
            api.agents()
            return None
    if not create and not (settings.data_dir / FILE_NAME).exists():
        raise UserError(f"{settings.data_dir} holds no state; set SPANWATCH_DATA_DIR, or name a daemon with --url")
    try:
        return Store(settings.data_dir, settings.max_state_size)
    except DirectoryInUse:
        return None
