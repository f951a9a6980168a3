import pytest

from spanwatch.errors import UserError
from spanwatch.tools.pilot.table import read_rows
from spanwatch.tools.pilot.trials import Trial, parse_trials, read_trials

PLAIN = "task,baseline,intervention\na,1,0\nb,0,1\n"
SAME = {
    "plain": PLAIN.encode(),
    "utf-8 with a mark": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": PLAIN.encode("utf-16-le"),
    "old mac": PLAIN.replace("\n", "\r").encode(),
    "semicolons and a title": b"Pilot, May;;\r\n;;\r\nTask;Baseline;Intervention\r\na;yes;no\r\nb;No;YES\r\n;;\r\n",
    "a legacy code page": "Résumé\ntask;baseline;intervention\na;VRAI;FAUX\nb;FAUX;VRAI".encode("cp1252"),
    "a separator line": b"sep=;\ntask;baseline;intervention\na;1,0;0,0\nb;0,00;1,00\n",
    "other columns and order": b',intervention,notes,Task ID,baseline\n0,fail,"x,\ny",a,pass\n1,pass,,b,fail\n',
    "look-alike columns": b"Task,Task name,Baseline,Baseline (tokens),Intervention\na,x,1,900,0\nb,x,0,700,1\n",
    "look-alike keys": b'{"task":"a","task_id":7,"baseline":1,"intervention":0}'
    b'{"task":"b","baseline":0,"intervention":1}',
    "padding": 'task , baseline , intervention\n a , 1\u00a0, 0\n\nb\u200b, "0", 1 \n'.encode(),
    "a repeated header": b"task,baseline,intervention\na,1,0\ntask,baseline,intervention\nb,0,1\n",
    "markdown": b"| task | baseline | intervention |\n|---|---|---|\n| a | 1 | 0 |\n| b | 0 | 1 |\n",
    "json lines": b'{"task":"a","baseline":true,"intervention":0}\n\n{"task":"b","baseline":"fail","intervention":1.0}',
    "json array": b'[{"task":"a",\n"baseline":1,"intervention":0},\n{"task":"b","baseline":0,"intervention":1}\n]',
    "comments": b'// May\n{"task":"a","baseline":1,"intervention":0}\n{"task":"b","baseline":0,"intervention":1}',
    "a code fence": f"```csv\n{PLAIN}```\n".encode(),
    "number formats": "task,baseline,intervention\na,1.00E+00,0.00E+00\nb,0.000,\uff11".encode(),
}
REFUSED = {
    "row 4: task 'a' is a duplicate of row 2": PLAIN + "a,1,1\n",
    "row 4: task 'c' has no intervention result": PLAIN + "c,1,\n",
    "row 5: task 'c' has no baseline and no intervention": PLAIN + "\nc\n",
    "row 4: has no task": PLAIN + ",1,1\n",
    "row 4: baseline is 'maybe'": PLAIN + "c,maybe,1\n",
    "row 4: intervention is '0.5'": PLAIN + "c,1,0.5\n",
    "row 4: 'Total' sums up": PLAIN + "Total,1,1\n",
    "row 4: has more cells than the header": PLAIN + "c,1,0,1\n",
    "row 1: no column is named 'intervention'.*'intervension'": "task,baseline,intervension\na,1,0",
    "two columns stand for 'baseline'": "task,baseline,Baseline,intervention\na,1,0,1",
    "no row names the columns": "a,1,0\n",
    "no tasks below the header": "task,baseline,intervention\n",
    "is empty": "\n",
    "save the sheet as CSV": "PK\x03\x04",
    "row 2: task '7' has no baseline": '{"task":6,"baseline":1,"intervention":1}\n{"task":7,"intervention":1}',
    "row 2: not valid JSON": '{"task":6,"baseline":1,"intervention":1}\n{"task":7,',
    "row 1: gives one key twice": '{"task":6,"baseline":1,"baseline":0,"intervention":1}',
    "row 1: nested too deeply": '{"task":' + "[" * 100_000,
}


@pytest.mark.parametrize("form", SAME)
def test_every_way_of_saving_gives_the_same_trials(form):
    assert parse_trials(SAME[form], "pilot") == [Trial("a", True, False), Trial("b", False, True)]


@pytest.mark.parametrize("rows", [0, 20_000], ids=["early", "far in"])
@pytest.mark.parametrize(
    ("encoding", "task", "passed"), [("cp1252", "José", "sí"), ("cp1252", "€5 “x”", "1"), ("utf-8", "Я", "✓")]
)
def test_a_few_letters_beyond_ascii_are_read_as_they_were_typed(encoding, task, passed, rows):
    text = PLAIN + "".join(f"task-{n},1,0\n" for n in range(rows)) + f"{task},{passed},0\n"
    assert parse_trials(text.encode(encoding), "pilot")[-1] == Trial(task, True, False)


@pytest.mark.parametrize("end", ["\x1a", "\0" * 3, "\0" * 500], ids=["dos", "few zeros", "many zeros"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_padding_at_the_end_does_not_hide_the_encoding(encoding, end):
    text = PLAIN + "José,sí,0\n" + end
    assert parse_trials(text.encode(encoding), "pilot")[-1] == Trial("José", True, False)


@pytest.mark.parametrize(("encoding", "tasks"), [("cp1251", "ЯЮ"), ("shift_jis", "返品"), ("cp437", "üÅ")])
def test_task_names_in_another_code_page_stay_distinct(encoding, tasks):
    text = PLAIN + "".join(f"{task},1,0\n" for task in tasks)
    assert len({trial.task for trial in parse_trials(text.encode(encoding), "pilot")}) == 4


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_the_cause_and_row(message):
    with pytest.raises(UserError, match=f"^pilot: .*{message}"):
        parse_trials(REFUSED[message].encode(), "pilot")


def test_all_bad_rows_are_reported_at_once():
    with pytest.raises(UserError, match=r"row 4: .*\n.*row 5: "):
        parse_trials(f"{PLAIN}a,1,1\nc,,1\n".encode(), "pilot")


def test_a_repeat_column_lets_a_task_appear_again():
    assert len(parse_trials(b"task,repeat,baseline,intervention\na,1,1,0\na,2,0,0\n", "pilot")) == 2


def test_further_baseline_columns_may_be_left_empty():
    found = parse_trials(b"task,baseline,intervention,baseline_2\na,1,0,0\nb,1,1,\n", "pilot")
    assert [trial.more_baselines for trial in found] == [(False,), ()]


def test_a_missing_file_is_the_users_error(tmp_path):
    with pytest.raises(UserError, match="No such file"):
        read_trials(tmp_path / "absent.csv")


@pytest.mark.parametrize(("header", "row"), [("task,result\n", "t{},1\n"), ("", '{{"task": "t{}", "result": 1}}\n')])
def test_headings_are_not_worked_out_again_for_every_row(header, row):
    def namings(rows):
        asked = []

        def naming(heading):
            asked.append(heading)
            return heading if heading in ("task", "result") else None

        content = (header + "".join(map(row.format, range(rows)))).encode()
        assert len(list(read_rows(content, "results", naming, ("task", "result")))) == rows
        return len(asked)

    assert namings(2000) == namings(200)
