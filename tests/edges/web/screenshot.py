"""Retake docs/images/status-page.png from a real daemon: `python -m tests.edges.web.screenshot`."""

from contextlib import contextmanager
from dataclasses import replace
from tempfile import TemporaryDirectory

from spanwatch.tools.demo.agents import FLEET, Fault
from spanwatch.tools.demo.player import Player
from spanwatch.tools.demo.simulation import Simulation
from tests.edges.web.browser import chromium
from tests.support.daemon import serving
from tests.support.programs import ROOT, wait_for


@contextmanager
def retry_storm(folder):
    """A daemon that has watched one of the demo's agents develop a retry storm, and the alert."""
    victim = replace(next(agent for agent in FLEET if agent.fault is Fault.RETRY_STORM), scored=False)
    with serving(folder, trace_url_template="https://traces.example/{trace_id}") as daemon:
        player = Player(daemon.otlp_url, Simulation([victim]))
        player.play_healthy()
        player.play_fault(victim)
        wait_for(lambda: daemon.metric("spanwatch_runs_total") == player.runs, "every run to be judged")
        (alert,) = daemon.json("/api/v1/alerts?detector=retry_storm")["alerts"]
        yield daemon, alert


def main():
    with TemporaryDirectory() as folder, retry_storm(folder) as (daemon, alert), chromium() as browser:
        page = browser.new_page(viewport={"width": 1200, "height": 800})
        page.goto(f"{daemon.web_url}/alerts/{alert['id']}")
        run = page.locator("details.run").first.bounding_box()
        clip = {"x": 0, "y": 0, "width": 1200, "height": run["y"] + run["height"] + 5}
        page.screenshot(path=ROOT / "docs" / "images" / "status-page.png", full_page=True, clip=clip)


if __name__ == "__main__":
    main()
