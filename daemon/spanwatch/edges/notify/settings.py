"""One receiver of each kind, from the environment. A receivers file adds more."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pydantic import Field, SecretStr

from spanwatch.edges.notify.links import LinkSettings, Url
from spanwatch.edges.notify.outbox import DEFAULT_LIMIT
from spanwatch.rules.base import Severity
from spanwatch.settings import CommaList, Seconds

PAGERDUTY_URL = "https://events.pagerduty.com/v2/enqueue"
RESEND_INTERVAL = 60.0


class NotifySettings(LinkSettings):
    alertmanager_urls: Annotated[CommaList, Field(repr=False)] = ()
    """Every member of the cluster, separated by commas. `dns+http://name:9093` means each address of the name."""
    alertmanager_username: str | None = None
    """For basic authentication."""
    alertmanager_password: SecretStr | None = None
    """For basic authentication."""
    alertmanager_password_file: Path | None = None
    """A file that holds the password."""
    alertmanager_token: SecretStr | None = None
    """A bearer token."""
    alertmanager_token_file: Path | None = None
    """A file that holds the bearer token."""
    alertmanager_resend_interval: Annotated[Seconds, Field(gt=0)] = RESEND_INTERVAL
    """How often firing alerts are posted again."""
    alertmanager_min_severity: Severity = "info"
    """The lowest severity sent to Alertmanager."""

    slack_webhook_url: SecretStr | None = None
    """The URL of a Slack incoming webhook."""
    slack_webhook_url_file: Path | None = None
    """A file that holds that URL."""
    slack_min_severity: Severity = "info"
    """The lowest severity sent to Slack."""

    pagerduty_routing_key: SecretStr | None = None
    """The integration key of a PagerDuty service, for the Events API v2."""
    pagerduty_routing_key_file: Path | None = None
    """A file that holds that key."""
    pagerduty_url: Url = PAGERDUTY_URL
    """For an EU account, `https://events.eu.pagerduty.com/v2/enqueue`."""
    pagerduty_min_severity: Severity = "warning"
    """The lowest severity sent to PagerDuty."""

    webhook_url: SecretStr | None = None
    """Where to post each alert transition as JSON."""
    webhook_url_file: Path | None = None
    """A file that holds that URL."""
    webhook_secret: SecretStr | None = None
    """The key that signs webhook requests."""
    webhook_secret_file: Path | None = None
    """A file that holds that key."""
    webhook_min_severity: Severity = "info"
    """The lowest severity sent to the webhook."""

    receivers: Path | None = None
    """A YAML file of further receivers, chosen by severity and labels."""
    notify_timeout: Annotated[Seconds, Field(gt=0)] = 10.0
    """How long a receiver may take to answer."""
    outbox_limit: Annotated[int, Field(ge=1)] = DEFAULT_LIMIT
    """How many notifications may wait for one receiver; on Kafka, in each partition."""
