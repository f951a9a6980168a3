"""Local receivers that enforce the documented limits of the real ones, and fail as they do."""

import asyncio
import base64
import hmac
import json
import re
from collections import deque
from datetime import datetime

from aiohttp import web

ROUTING_KEY = "R0UT1NGK3Y" + "0" * 22
SLACK_PATH = "/services/T0/B0/s3cr3t-path"
SIGNING_KEY = "s3cr3t-signing-key"
HANG = "hang"
HANG_UP = "hang up"


class StandIn:
    """Accepts any JSON, after playing the failures in `script`."""

    path = "/"

    def __init__(self, clock):
        self.clock = clock
        self.script = deque()
        self.attempts = []
        self.accepted = []
        self.headers = []
        self.targets = []
        self.changed = asyncio.Condition()
        self.released = asyncio.Event()

    def fail(self, status, body="", times=1, **headers):
        self.script += [(status, body, {name.replace("_", "-"): value for name, value in headers.items()})] * times

    async def until(self, condition):
        async with asyncio.timeout(30), self.changed:
            await self.changed.wait_for(condition)

    async def handle(self, request):
        raw = await request.read()
        self.attempts.append(self.clock())
        self.headers.append(request.headers)
        self.targets.append(request.raw_path)
        status, body, headers = self.script.popleft() if self.script else self.answer(request, raw)
        if status in (200, 202):
            self.accepted.append(json.loads(raw))
        async with self.changed:
            self.changed.notify_all()
        if status == HANG:
            await self.released.wait()
        if status in (HANG, HANG_UP):
            request.protocol.force_close()
            return web.Response()
        return web.Response(status=status, text=body, headers=headers)

    def answer(self, request, raw):
        return 200, "", {}


class Webhook(StandIn):
    def answer(self, request, raw):
        delivery, timestamp = request.headers["webhook-id"], request.headers["webhook-timestamp"]
        digest = hmac.digest(SIGNING_KEY.encode(), f"{delivery}.{timestamp}.".encode() + raw, "sha256")
        signed = request.headers.get("webhook-signature") == "v1," + base64.b64encode(digest).decode()
        return (200 if signed and abs(int(timestamp) - self.clock()) <= 300 else 401), "", {}


class Slack(StandIn):
    path = SLACK_PATH

    def answer(self, request, raw):
        if len(self.attempts) > 1 and self.attempts[-1] - self.attempts[-2] < 0.99:
            return 429, "rate_limited", {"Retry-After": "1"}
        return (200, "ok", {}) if self.valid(json.loads(raw)) else (400, "invalid_payload", {})

    def valid(self, message):
        blocks = message.get("blocks", [])
        return 0 < len(message.get("text", "")) <= 4000 and len(blocks) <= 50 and all(map(self.valid_block, blocks))

    def valid_block(self, block):
        texts = block["elements"] if block["type"] == "context" else [block["text"]]
        limit = 150 if block["type"] == "header" else 3000
        return (
            1 <= len(texts) <= 10
            and all(0 < len(text["text"].encode("utf-16-le")) // 2 <= limit for text in texts)
            and (block["type"] != "header" or texts[0]["type"] == "plain_text")
        )

    @staticmethod
    def markup(message):
        """The texts in which Slack reads mentions and links."""
        texts = [text for block in message["blocks"] for text in block.get("elements") or [block["text"]]]
        return [message["text"]] + [text["text"] for text in texts if text["type"] == "mrkdwn"]

    @classmethod
    def controls(cls, message):
        return [control for text in cls.markup(message) for control in re.findall(r"<(.*?)>", text)]


class PagerDuty(StandIn):
    path = "/v2/enqueue"

    def __init__(self, clock):
        super().__init__(clock)
        self.open = set()
        self.pages = 0

    def answer(self, request, raw):
        if sum(at > self.clock() - 60 for at in self.attempts) > 120:
            return 429, "", {}
        event = json.loads(raw)
        if len(raw) > 512_000 or not self.valid(event):
            return 400, '{"status": "invalid event"}', {}
        if event["event_action"] == "trigger":
            self.pages += event["dedup_key"] not in self.open
            self.open.add(event["dedup_key"])
        elif event["event_action"] == "resolve":
            self.open.discard(event["dedup_key"])
        return 202, '{"status": "success"}', {}

    def valid(self, event):
        if event.get("routing_key") != ROUTING_KEY or not 0 < len(event.get("dedup_key", "")) <= 255:
            return False
        if event["event_action"] != "trigger":
            return event["event_action"] in ("acknowledge", "resolve")
        payload = event["payload"]
        return (
            0 < len(payload["summary"]) <= 1024
            and payload["source"]
            and payload["severity"] in ("critical", "error", "warning", "info")
            and datetime.fromisoformat(payload["timestamp"])
            and all(link["href"].startswith("http") for link in event["links"])
        )
