"""A JSON webhook, signed as the Standard Webhooks specification says."""

from __future__ import annotations

import base64
import hashlib
import hmac
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from spanwatch.edges.notify.config import NotifierConfig, SecretSource, require_url
from spanwatch.edges.notify.entry import Entry
from spanwatch.edges.notify.links import Links
from spanwatch.edges.notify.transport import Transport
from spanwatch.errors import UserError
from spanwatch.pipeline.alerts.model import event_as_json
from spanwatch.secrets import Secret

PAYLOAD_VERSION = 1
_ENCODED_KEY = "whsec_"


class WebhookConfig(NotifierConfig):
    kind = "webhook"
    title = "the webhook"

    url: SecretSource
    """Where to post each alert transition as JSON."""
    secret: SecretSource | None = None
    """The key that signs webhook requests."""

    def build(self, secrets: Mapping[str, Secret], links: Links) -> Webhook:
        if secret := secrets.get("secret"):
            signing_key(secret)
        return Webhook(require_url(secrets["url"]), secret, links)


@dataclass
class Webhook:
    url: Secret
    secret: Secret | None
    links: Links
    spacing: float = 0.0
    is_pager: bool = False
    takes_acknowledgements: bool = True

    async def time_to_page(self, transport: Transport, now: float) -> float:
        return 0.0

    async def send(self, entry: Entry, transport: Transport, now: float) -> None:
        event, alert = entry.event, entry.event.alert
        links = {
            "runbook": self.links.runbook(alert),
            "alert": self.links.alert_page(alert),
            "traces": [url for url in map(self.links.trace, alert.trace_ids) if url],
        }
        body = msgspec.json.encode({"version": PAYLOAD_VERSION} | event_as_json(event) | {"links": links})
        # The id depends on the transition alone, so it is the same when a restart repeats the delivery.
        transition = msgspec.json.encode(
            [alert.id, event.status, event.at, alert.detectors, alert.summary, *alert.actions]
        )
        delivery = "msg_" + hashlib.sha256(transition).hexdigest()[:32]
        headers = {"webhook-id": delivery, "webhook-timestamp": str(int(now))}
        if self.secret:
            headers["webhook-signature"] = signature(self.secret, delivery, int(now), body)
        await transport.post(self.url.read(), body, headers)


def signature(secret: Secret, delivery: str, timestamp: int, body: bytes) -> str:
    digest = hmac.digest(signing_key(secret), f"{delivery}.{timestamp}.".encode() + body, "sha256")
    return "v1," + base64.b64encode(digest).decode()


def signing_key(secret: Secret) -> bytes:
    text = secret.read()
    if not text.startswith(_ENCODED_KEY):
        return text.encode()
    encoded = text.removeprefix(_ENCODED_KEY)
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise UserError(f"{secret.origin}: expected base64 after {_ENCODED_KEY}")
    return key
