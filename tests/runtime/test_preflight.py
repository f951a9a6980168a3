import os

import pytest

from spanwatch.errors import UserError
from spanwatch.runtime.preflight import preflight


@pytest.fixture(autouse=True)
def no_settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("SPANWATCH_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SPANWATCH_DATA_DIR", str(tmp_path / "data"))


def test_the_state_is_left_alone(tmp_path):
    assert "receivers: none" in preflight(allow_missing=False)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "setting", ["RULES", "RECEIVERS", "SLACK_WEBHOOK_URL_FILE", "OTLP_TOKEN_FILE", "WEB_TOKEN_FILE"]
)
def test_a_missing_file_is_a_fault_unless_allowed_and_a_wrong_one_always_is(monkeypatch, tmp_path, setting):
    monkeypatch.setenv(f"SPANWATCH_{setting}", str(tmp_path / "file"))
    with pytest.raises(UserError, match="No such file"):
        preflight(allow_missing=False)
    assert sum("not fully checked" in line for line in preflight(allow_missing=True)) == 1
    (tmp_path / "file").write_text("two\nlines: [")
    with pytest.raises(UserError):
        preflight(allow_missing=True)


def test_kafkas_settings_are_checked_once_nothing_may_be_missing(monkeypatch):
    monkeypatch.setenv("SPANWATCH_KAFKA_BROKERS", "127.0.0.1:9")
    monkeypatch.setenv("SPANWATCH_KAFKA_SASL_MECHANISM", "PLAIN")
    assert "Kafka's are not checked" in preflight(allow_missing=True)[-1]
    with pytest.raises(UserError, match="SPANWATCH_KAFKA_SASL_USERNAME"):
        preflight(allow_missing=False)


@pytest.mark.parametrize("missing", ["{env: STILL_TO_COME}", "{file: still-to-come}"])
@pytest.mark.parametrize(
    ("second", "fault"),
    [
        ("name: first, slack: {url: {env: GOOD}}", "the name 'first' is taken"),
        ("name: slack, slack: {url: {env: GOOD}}", "the name 'slack' is taken"),
        ("name: second, slack: {url: {env: BAD}}", ":4: url: "),
    ],
)
def test_a_missing_secret_hides_no_fault_in_another_receiver(monkeypatch, tmp_path, missing, second, fault):
    file = tmp_path / "receivers.yaml"
    file.write_text(f"version: 1\nreceivers:\n- {{name: first, slack: {{url: {missing}}}}}\n- {{{second}}}\n")
    monkeypatch.setenv("SPANWATCH_RECEIVERS", str(file))
    monkeypatch.setenv("SPANWATCH_SLACK_WEBHOOK_URL_FILE", str(tmp_path / "also-to-come"))
    monkeypatch.setenv("GOOD", "http://127.0.0.1:9/hook")
    monkeypatch.setenv("BAD", "no address")
    with pytest.raises(UserError, match=fault):
        preflight(allow_missing=True)
