import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def answers(draw, irtbench):
    table = draw(15, 60).astype(int)
    table.to_csv("quiz.csv")
    pd.Series(list("ab") * 7, table.index[:14], name="group").to_csv("groups.csv")
    pd.Series(list("xyz") * 20, table.columns, name="domain").to_csv("domains.csv")
    return table


def test_the_page_the_findings_and_the_tables_agree(irtbench, answers):
    labels = ("--groups", "groups.csv", "--domains", "domains.csv")
    found = irtbench("audit", "quiz.csv", *labels, "--tables", "out", "--format", "json").rows
    page = Path("report.html").read_text(encoding="utf-8")
    assert "<h1>quiz</h1>" in page
    assert {"ranking", "groups", "domains"} <= {finding["topic"] for finding in found}
    assert all(finding["headline"] in page for finding in found)
    models, items = (pd.read_csv(f"out/{name}.csv", index_col=0) for name in ("models", "items"))
    assert models["accuracy"].to_dict() == pytest.approx(answers.mean(axis=1).to_dict())
    assert models["rank"].is_monotonic_increasing and models["group"].count() == 14
    assert items["domain"].tolist() == list("xyz") * 20


def test_the_leaderboard_rounds_its_limits_once(irtbench):
    pd.DataFrame([np.arange(100) < 96, np.arange(100) < 50], ["a", "b"], dtype=int).to_csv("quiz.csv")
    assert irtbench("audit", "quiz.csv", "--layout", "wide", "--tables", "out").status == 0
    low, high = 100 * pd.read_csv("out/models.csv").loc[0, ["accuracy_low", "accuracy_high"]]
    assert f"{low:.1f}–{high:.1f}%" in Path("report.html").read_text(encoding="utf-8")


def test_the_order_of_rows_and_columns_does_not_change_a_byte(irtbench, answers):
    answers.iloc[::-1, ::-1].to_csv("reversed.csv")
    for name in ("quiz", "reversed"):
        assert irtbench("audit", f"{name}.csv", "--out", f"{name}.html", "--title", "Quiz").status == 0
    assert Path("quiz.html").read_bytes() == Path("reversed.html").read_bytes()


def test_logs_can_be_audited_twice_with_the_report_among_them(irtbench, root):
    shutil.copytree(root / "tests/readers/logs/lm_eval", "logs")
    for _ in range(2):
        outcome = irtbench("audit", "logs", "--out", "logs/report.html")
        assert outcome.status == 0, outcome.err
    assert "toy_sums" in Path("logs/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("quiz.csv --out quiz.csv", "must name a .html file"),
        ("items.csv --tables .", "would replace part of the input"),
        ("quiz.csv --tables quiz.csv", "must name a folder"),
        ("quiz.csv --tables bank", "holds a bank"),
        ("quiz.csv --reference a", "needs --groups"),
        ("quiz.csv --groups groups.csv --reference c", "no group 'c'"),
        ("quiz.csv --groups other.csv", "use the same ids"),
        ("quiz.csv --domains some.csv", "every item a domain"),
        ("quiz.csv --options 4", "needs --withheld"),
        ("quiz.csv --withheld quiz.csv", "--options N"),
        ("quiz.csv --withheld items.csv --options 4 --tables .", "would replace part of the input"),
        ("quiz.csv --encoder any", "needs their questions"),
        ("one.csv", "irtbench score"),
        ("same.csv", "nothing to rank them by"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(irtbench, answers, arguments, message):
    answers.to_csv("items.csv")
    answers.head(1).to_csv("one.csv")
    (answers * 0).to_csv("same.csv")
    Path("other.csv").write_text("model,group\nx,a\ny,b\n")
    Path("some.csv").write_text("item,domain\nq1,x\n")
    Path("bank").mkdir()
    Path("bank/bank.json").write_text("{}")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    outcome = irtbench("audit", *arguments.split())
    assert outcome.status == 2 and message in outcome.err
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


@pytest.mark.parametrize("name", ["report.html", "out/items.csv", "out/models.csv"])
def test_only_the_files_of_an_earlier_audit_are_replaced(irtbench, answers, name):
    assert [irtbench("audit", "quiz.csv", "--tables", "out").status for _ in range(2)] == [0, 0]
    Path(name).write_text("mine")
    outcome = irtbench("audit", "quiz.csv", "--tables", "out")
    assert outcome.status == 2 and "earlier audit" in outcome.err
    assert Path(name).read_text() == "mine"


def test_an_item_that_only_one_group_solves_is_a_finding(irtbench, draw):
    table = draw(200, 40)
    table.iloc[::2, 6] = 0
    table.to_csv("quiz.csv")
    pd.Series(list("ab") * 100, table.index, name="group").to_csv("groups.csv")
    found = irtbench("audit", "quiz.csv", "--groups", "groups.csv", "--format", "json").rows
    about_groups = [(one["level"], one["headline"]) for one in found if one["topic"] == "groups"]
    assert about_groups == [("check", "1 item separates a from b")]
    page = Path("report.html").read_text(encoding="utf-8")
    words = " ".join(re.sub("<[^>]*>", " ", page).split())
    assert f"{table.columns[6]} b one-sided" in words


def test_groups_with_no_flagged_item_get_no_table_of_items(irtbench, answers):
    found = irtbench("audit", "quiz.csv", "--groups", "groups.csv", "--format", "json").rows
    assert {one["level"] for one in found if one["topic"] == "groups"} == {"untested"}
    assert "Items that favour a or b" not in Path("report.html").read_text(encoding="utf-8")


def test_a_withheld_run_lists_the_items_that_need_no_question(irtbench, answers):
    blind = pd.DataFrame(np.random.default_rng(0).random(answers.shape) < 0.25, *answers.axes).astype(int)
    blind.iloc[:, :12] = 1
    blind.to_csv("blind.csv")
    options = ("--withheld", "blind.csv", "--options", "4", "--tables", "out", "--format", "json")
    found = irtbench("audit", "quiz.csv", *options).rows
    assert [one["level"] for one in found if one["topic"] == "withheld"] == ["check"]
    models, items = (pd.read_csv(f"out/{name}.csv", index_col=0) for name in ("models", "items"))
    assert list(items.index[items["withheld_q"] < 0.001]) == list(answers.columns[:12])
    rest = answers.loc[:, ~items["blind"]].mean(axis=1)
    assert models["accuracy_without_blind"].to_dict() == pytest.approx(rest.to_dict())
    assert items["suspicion"].notna().all() and sorted(items["place"]) == list(range(1, 61))
