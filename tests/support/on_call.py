"""Slack, PagerDuty and a webhook on loopback, for a real daemon to page."""

import json
from contextlib import ExitStack

from tests.support.alertmanager import recording
from tests.support.daemon import fetch


class OnCall(ExitStack):
    """A crash may repeat a delivery, so pages are counted by what tells them apart."""

    def __enter__(self):
        self.slack, self.pagerduty, self.webhook = [], [], []
        self.settings = {
            "slack_webhook_url": self.enter_context(recording(self.slack)),
            "pagerduty_url": self.enter_context(recording(self.pagerduty)),
            "pagerduty_routing_key": "0" * 32,
            "webhook_url": self.enter_context(recording(self.webhook)),
        }
        return self

    def keys(self, action):
        return {event["dedup_key"] for event in self.pagerduty if event["event_action"] == action}

    def slack_pages(self):
        return {message["text"] for message in self.slack if not message["text"].startswith("Resolved")}

    def agents(self, status="firing"):
        return {body["agent"] for body in self.webhook if body["status"] == status}


def post(daemon, path, **body):
    status, _, answer = fetch(daemon.web_url + path, json.dumps(body).encode(), {"Content-Type": "application/json"})
    assert status in (200, 201, 202), answer
    return json.loads(answer)
