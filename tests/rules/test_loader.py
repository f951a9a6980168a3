import pytest

from spanwatch.rules.document import MAX_BYTES, DocumentError
from spanwatch.rules.loader import load_rules
from tests.support.rules import parse_rules

OWN = """\
version: 1
rules:
  - name: refund-retries
    detector: retry_storm
    match: {agent: support-*, task_type: Rückgabe}
    severity: critical
    min_change: 25%
    for: 2m
    labels: {team: payments}
"""


def by_name(rules):
    return {rule.name: rule for rule in rules.enabled}


def problems(text):
    with pytest.raises(DocumentError) as raised:
        parse_rules(text, "my.yaml")
    return str(raised.value).splitlines()


def test_a_new_rule_joins_the_default_pack():
    assert list(by_name(parse_rules(OWN))) == [*by_name(load_rules()), "refund-retries"]


def test_an_override_changes_only_the_keys_that_it_names():
    rule = by_name(parse_rules("version: 1\nrules: [{name: tool_calls, severity: info}]"))["tool_calls"]
    assert rule == by_name(load_rules())["tool_calls"].model_copy(update={"severity": "info"})


def test_a_default_rule_is_disabled_by_name():
    left = by_name(parse_rules("version: 1\nrules: [{name: tool_calls, enabled: false}]"))
    assert by_name(load_rules()).keys() - left.keys() == {"tool_calls"}


def test_the_default_pack_can_be_left_out():
    assert list(by_name(parse_rules(OWN + "defaults: false"))) == ["refund-retries"]


def test_a_section_whose_entries_are_commented_out_is_empty():
    assert parse_rules("version: 1\nrules:\n#  - name: x\n") == load_rules()


def test_a_folder_is_laid_over_in_order_of_name_without_tests_or_hidden_files(tmp_path):
    (tmp_path / "1.yaml").write_text(OWN, encoding="utf-8")
    (tmp_path / "2.yml").write_text("version: 1\nrules: [{name: refund-retries, severity: info}]")
    for name in ("1.test.yaml", ".draft.yaml", "notes.txt"):
        (tmp_path / name).write_text("not: rules")
    assert by_name(load_rules(tmp_path))["refund-retries"].severity == "info"


@pytest.mark.parametrize(
    "content",
    [
        *(OWN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")),
        *(OWN.replace("\n", ending).encode() for ending in ("\r\n", "\r", "  \n\n")),
        f"---\n{OWN}...\n".encode(),
        OWN.replace("version: 1", "version: '1'").encode(),
    ],
    ids=range(9),
)
def test_the_way_a_file_was_saved_does_not_matter(tmp_path, content):
    (tmp_path / "rules.yaml").write_bytes(content)
    assert load_rules(tmp_path / "rules.yaml") == parse_rules(OWN)


@pytest.mark.parametrize(
    ("old", "new", "line", "advice"),
    [
        ("severity", "severty", 6, "did you mean 'severity'?"),
        ("detector", "detecter", 4, "did you mean 'detector'?"),
        ("task_type", "tasktype", 5, "did you mean 'task_type'?"),
        ("rules", "rule", 2, "did you mean 'rules'?"),
        ("retry_storm", "retry_strom", 4, "did you mean 'retry_storm'?"),
        ("critical", "critcal", 6, "did you mean 'critical'?"),
        ("2m", "2 minutes", 8, "did you mean 'm'?"),
        ("2m", "120", 8, "needs a unit"),
        ("25%", "25", 7, "did you mean '25%'?"),
        ("support-*", "*-bot", 5, "needs quotes"),
        ("    severity", "\tseverity", 6, "indent YAML with spaces"),
        ("for: 2m", "severity: info", 8, "duplicate key"),
        ("critical", "", 6, "has no value"),
        ("version: 1", "```yaml\nversion: 1", 1, "Markdown fence"),
        ("severity: ", "severity:\xa0", 6, "no-break space"),
        ("team", "severity", 9, "is set by spanwatch"),
    ],
)
def test_a_mistake_is_named_with_its_file_line_and_cure(old, new, line, advice):
    found = problems(OWN.replace(old, new))
    assert any(each.startswith(f"my.yaml:{line}: ") and advice in each for each in found), found


def test_all_mistakes_are_listed_at_once_in_order():
    found = problems(OWN.replace("2m", "soon").replace("critical", "high"))
    assert [each.split(": ")[0] for each in found] == ["my.yaml:6", "my.yaml:8"]


def test_a_misspelt_override_is_not_taken_for_a_new_rule():
    (problem,) = problems("version: 1\nrules:\n  - name: tool_call\n    enabled: false")
    assert problem.startswith("my.yaml:3: no rule is named 'tool_call'; did you mean 'tool_calls'?")


def test_a_name_used_twice_points_to_both_lines():
    assert problems(OWN + "  - name: refund-retries") == [
        "my.yaml:10: the name 'refund-retries' is already used on line 3"
    ]


@pytest.mark.parametrize("text", ["", "- a", "words", "a: !!int x", "a: &a [*a]", "[" * 5000, "a: \0"], ids=range(7))
def test_what_is_no_rule_file_is_refused_with_a_place(text):
    assert problems(text)[0].startswith("my.yaml:1: ")


@pytest.mark.parametrize(("escaped", "text"), [(r"\ud83d\ude00", "\U0001f600"), (r"\ud83d!", "\ufffd!")], ids=range(2))
def test_escaped_halves_of_a_character_are_joined_or_replaced(escaped, text):
    rules = parse_rules(f'version: 1\ntools: [{{match: "*", scope: "{escaped}"}}]')
    assert rules.tools[0].scope == text


def test_aliases_cannot_expand_without_end(monkeypatch):
    monkeypatch.setattr("spanwatch.rules.document.MAX_VALUES", 10_000)
    levels = "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(30))
    assert "more than 10000 values" in problems("k0: &k0 [1]\n" + levels)[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"#" * (MAX_BYTES + 1), "larger than"), (OWN.encode("cp1252"), "yaml:5: not UTF-8")],
    ids=["missing", "huge", "cp1252"],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, content, cause):
    if content:
        (tmp_path / "rules.yaml").write_bytes(content)
    with pytest.raises(DocumentError, match=cause):
        load_rules(tmp_path / "rules.yaml")
