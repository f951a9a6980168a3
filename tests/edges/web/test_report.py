import re

import pytest

from spanwatch.edges.web import static_report
from spanwatch.errors import UserError
from spanwatch.pipeline.judging.judge import Judge
from spanwatch_detectors.facts import AgentKey
from tests.edges.web.fleet import CannedJudge, alert


def test_a_report_of_nothing_says_so(tmp_path, default_rules):
    static_report.write_report(tmp_path / "report.html", Judge(default_rules), default_rules)
    assert "No agent runs were found" in (tmp_path / "report.html").read_text()


def test_an_unwritable_path_is_named(tmp_path, runtime):
    with pytest.raises(UserError, match=r"missing.report\.html: cannot write the report"):
        static_report.write_report(tmp_path / "missing" / "report.html", CannedJudge(runtime))


def test_a_cut_report_says_so_and_has_no_dead_links(tmp_path, runtime, monkeypatch):
    monkeypatch.setattr(static_report, "MAX_AGENTS", 1)
    monkeypatch.setattr(static_report, "MAX_ALERTS_IN_FULL", 2)
    runtime.history.append(alert(AgentKey("evicted"), id="orphan"))
    static_report.write_report(tmp_path / "report.html", CannedJudge(runtime))
    text = (tmp_path / "report.html").read_text()
    assert "1 to 1 of 2; the report leaves out the rest" in text
    assert set(re.findall(r'href="#([^"]+)"', text)) - set(re.findall(r' id="([^"]+)"', text)) == set()


def test_a_trace_link_that_is_not_http_is_left_out(tmp_path, runtime):
    static_report.write_report(
        tmp_path / "report.html", CannedJudge(runtime), trace_link=lambda trace: "javascript:alert(1)"
    )
    assert "javascript:" not in (tmp_path / "report.html").read_text()
