"""`irtbench simulate`, `fit` and `score`, from arguments to output."""

import io
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from irtbench import load_bank, read_responses
from irtbench.irt.simulate import random_abilities, simulate_responses


@pytest.fixture
def shipped_logs(harness_log):
    """Logs of three simulated models on a shipped bank's task, two of them alike."""

    def save(name, **changes):
        bank = load_bank(name)
        answers = simulate_responses(bank, pd.Series({"weak": -0.5, "strong": 0.8})).to_frame()
        protocol = {**bank.harness, "metric": bank.metric, "shots": bank.shots} | changes
        for model, like in [("weak", "weak"), ("strong", "strong"), ("twin", "strong")]:
            folder = harness_log(f"org/{model}", answers.loc[like], **protocol)
        return folder

    return save


def test_simulate_fit_and_score_recover_the_abilities(irtbench):
    irtbench(
        "simulate", "--models", 120, "--items", 80, "--missing", 0.1, "--out", "a.csv", "--truth", "t.csv"
    )
    fitted = irtbench(
        "fit", "a.csv", "--out", "bank", "--model", "2pl", "--shots", 3, "--population", "made up"
    )
    assert fitted.status == 0 and "Fitted the 2PL" in fitted.err and "It converged" in fitted.err
    bank = load_bank("bank")
    assert (bank.shots, bank.population, len(bank) + len(bank.excluded)) == (3, "made up", 80)
    printed = irtbench("score", "a.csv", "--bank", "bank", "--format", "csv").out
    table = pd.read_csv(io.StringIO(printed), index_col="model")
    assert table["theta"].corr(pd.read_csv("t.csv", index_col="model")["theta"]) > 0.9
    assert table["theta"].is_monotonic_decreasing
    assert (table["theta"] - bank.abilities["theta"]).abs().max() < 1e-9


def test_a_fit_does_not_depend_on_order_or_layout(irtbench):
    irtbench("simulate", "--models", 40, "--items", 30, "--out", "wide.csv")
    long = pd.read_csv("wide.csv").melt("model", var_name="item", value_name="score")
    long.sample(frac=1, random_state=0).to_parquet("long.parquet")
    for name in ("wide.csv", "long.parquet"):
        assert irtbench("fit", name, "--out", Path(Path(name).stem, "bank")).status == 0
    for path in Path("wide/bank").iterdir():
        assert path.read_bytes() == Path("long/bank", path.name).read_bytes()


def test_fit_options_reach_the_bank(irtbench):
    irtbench("simulate", "--models", 25, "--items", 200, "--out", "a.tsv")
    result = irtbench("fit", "a.tsv", "--out", "b", "--model", "2PL", "--no-filter", "--route", "partition")
    bank = load_bank("b")
    assert (bank.model, len(bank), bank.fit["route"]) == ("2pl", 200, "partition")
    assert "Warning: 25 models are too few" in result.err


def test_a_bank_fitted_to_logs_remembers_how_they_were_read(irtbench, logs):
    options = ["--task", "toy_sums", "--filter", "flexible-extract", "--no-filter"]
    assert irtbench("fit", logs / "lm_eval", *options, "--out", "bank").status == 0
    rows = irtbench("score", logs / "lm_eval", "--bank", "bank", "--format", "json").rows
    assert [row["accuracy"] for row in rows] == pytest.approx([5 / 6, 2 / 6])
    assert "Inspect logs" in irtbench("score", logs / "inspect", "--bank", "bank").err


def test_a_bank_inside_the_data_folder_is_not_data(irtbench):
    irtbench("simulate", "--models", 20, "--items", 20, "--out", "data/a.csv")
    assert [irtbench("fit", "data", "--out", "data/bank").status for _ in range(2)] == [0, 0]


def test_score_logs_against_a_shipped_bank(irtbench, shipped_logs):
    result = irtbench("score", shipped_logs("gsm8k"), "--bank", "gsm8k")
    assert result.out.split()[:6] == ["model", "theta", "se", "interval", "rank", "percentile"]
    assert "'org/strong' is ahead of 'org/weak'." in result.err and "2 of 3" in result.err
    assert "Warning" not in result.err
    rows = irtbench("score", "runs", "--bank", "gsm8k", "--method", "eap", "--format", "json").rows
    assert [row["rank"] for row in rows] == [1, 1, 3]
    assert (
        rows[0]["theta"] == pytest.approx(0.8, abs=0.1) and rows[0]["percentile"] > 50 > rows[2]["percentile"]
    )


def test_a_partial_log_states_its_coverage_and_its_limits(irtbench, harness_log):
    answers = {item: k % 2 for k, item in enumerate(load_bank("gsm8k").items.index[:50])}
    result = irtbench("score", harness_log("m", answers), "--bank", "gsm8k")
    assert "answered 50 of the bank's" in result.err and "subset --random" in result.err
    assert "full_accuracy" in result.out


def test_other_shots_give_a_warning(irtbench, shipped_logs):
    result = irtbench("score", shipped_logs("arc", shots=0), "--bank", "arc")
    assert result.status == 0 and "Warning: The bank was calibrated with shots '25'" in result.err


def test_only_unverified_ids_need_the_flag(irtbench, shipped_logs):
    arguments = ["score", shipped_logs("truthfulqa"), "--bank"]
    assert (
        irtbench(*arguments, "truthfulqa").status
        == irtbench(*arguments, "truthfulqa", "--trust-ids").status
        == 0
    )
    replace(load_bank("truthfulqa"), ids_verified=False).save("unverified")
    refused = irtbench(*arguments, "unverified")
    assert (refused.status, refused.out) == (2, "") and "--trust-ids" in refused.err
    assert irtbench(*arguments, "unverified", "--trust-ids").status == 0


def test_names_stay_text_in_terminals_and_spreadsheets(irtbench, write):
    write("item,a,b\nq1,1,0\nq2,1,1\n", "bank.csv")
    write("model,q1,q2\n=SUM(A1),1,0\nred\x1b[31m,0,0\n")
    arguments = ["score", "table.csv", "--bank", "bank.csv"]
    shown = irtbench(*arguments)
    assert "red\\x1b[31m" in shown.out and "\x1b" not in shown.out + shown.err
    assert "\n'=SUM(A1)," in irtbench(*arguments, "--format", "csv").out
    rows = json.loads(irtbench(*arguments, "--format", "json").out, parse_constant=pytest.fail)
    assert (rows[0]["model"], rows[0]["percentile"]) == ("=SUM(A1)", None)


def test_simulate_is_seeded_and_writes_its_side_tables(irtbench, write):
    arguments = ["simulate", "--bank", "arc", "--models", 4]
    printed = irtbench(*arguments, "--groups", "g.csv", "--domains", "d.csv").out
    assert printed == irtbench(*arguments).out != irtbench(*arguments, "--seed", 1).out
    responses = read_responses(write(printed))
    assert list(pd.read_csv("g.csv")["model"]) == list(responses.models)
    assert list(pd.read_csv("d.csv", dtype=str)["item"]) == list(responses.items)


def test_simulate_answers_every_item_that_a_test_may_ask(irtbench, write):
    bank = load_bank("arc")
    answers = read_responses(write(irtbench("simulate", "--bank", "arc", "--models", 400).out)).to_frame()
    assert answers.columns.equals(bank.benchmark_items) and answers.notna().all(axis=None)
    assert (answers.mean() - bank.excluded["accuracy"]).abs().mean() < 0.02
    drawn = simulate_responses(bank, random_abilities(400)).to_frame()
    assert answers[bank.items.index].equals(drawn)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("score absent.csv --bank gsm8k", "absent.csv does not exist"),
        ("score items.csv --bank absent", "shipped bank (arc"),
        ("score items.csv --bank gsm8k", "none of the bank's items"),
        ("score items.csv --bank gsm8k --threshold nan", "finite"),
        ("fit items.csv --out .", "not part of a bank"),
        ("fit items.csv --out items.csv", "is a file"),
        ("fit items.csv --out bank", "at least 2 models"),
        ("simulate --bank items.csv --out items.csv", "would replace"),
        ("simulate --bank arc --items 5", "cannot be given with --bank"),
        ("simulate --out a.csv --truth a.csv", "different files"),
        ("simulate --out a.csv --truth a.xlsx", ".csv, .tsv or .parquet"),
        ("simulate --out items.csv/a.csv", "items.csv is not a folder"),
        ("fit items.csv --out items.csv/bank", "items.csv is not a folder"),
        ("simulate --out items.csv", "not an earlier simulation"),
        ("simulate --out a.csv --domains items.csv", "not an earlier simulation"),
        ("subset --bank arc --out a.csv --samples .", "ordinary file"),
        ("simulate --models 1000000 --items 1000000", "500,000,000 cells"),
    ],
)
def test_bad_input_gives_status_2_one_message_and_no_files(irtbench, write, arguments, message):
    path = write("model,q1,q2\nm,1,0\n", "items.csv")
    result = irtbench(*arguments.split())
    assert (result.status, result.out, result.err.count("Error: ")) == (2, "", 1)
    assert message in result.err
    assert list(path.parent.iterdir()) == [path] and path.read_text() == "model,q1,q2\nm,1,0\n"


@pytest.mark.parametrize("suffix", [".csv", ".tab", ".pq"])
def test_a_simulation_replaces_an_earlier_one_in_the_format_that_its_name_says(irtbench, suffix):
    for n in (30, 3):
        sides = [word for name in ("truth", "groups", "domains") for word in (f"--{name}", name + suffix)]
        assert irtbench("simulate", "--models", n, "--out", f"a{suffix}", *sides).status == 0
    read = {".csv": pd.read_csv, ".tab": pd.read_table, ".pq": pd.read_parquet}[suffix]
    assert read(f"a{suffix}").shape == (3, 201)


def test_ids_that_match_a_bank_by_accident_give_a_warning(irtbench, write):
    write("model,1,7,a,b,c\nm,1,0,1,1,0\n")
    assert (
        "Warning: The bank has only 2 of the data's 5" in irtbench("score", "table.csv", "--bank", "arc").err
    )


def test_a_small_bank_judges_person_fit_without_percentiles(irtbench):
    irtbench("simulate", "--models", 12, "--items", 200, "--model", "1pl", "--out", "a.csv")
    irtbench("fit", "a.csv", "--out", "bank")
    irtbench("simulate", "--bank", "bank", "--models", 100, "--seed", 1, "--out", "new.csv")
    table = pd.read_csv("new.csv", index_col="model")
    table.loc["reversed"] = 1 - table.iloc[0]
    table.to_csv("new.csv")
    result = irtbench("score", "new.csv", "--bank", "bank", "--format", "json")
    [warning] = [line for line in result.err.splitlines() if "'reversed'" in line]
    named = {row["model"] for row in result.rows if repr(row["model"]) in warning}
    assert "reversed" in named and named == {row["model"] for row in result.rows if row["lz"] < -3}
    assert any(row["lz_percentile"] == 0 and row["model"] not in named for row in result.rows)


def test_an_item_named_like_a_total_is_never_dropped_silently(irtbench):
    irtbench("simulate", "--models", 20, "--items", 10, "--out", "a.csv")
    wide = pd.read_csv("a.csv").rename(columns={"q1": "sum"})
    wide.melt("model", var_name="item", value_name="score").to_csv("long.csv", index=False)
    irtbench("fit", "long.csv", "--no-filter", "--out", "bank")
    assert "sum" in load_bank("bank").items.index
    assert "('sum') is a summary" in irtbench("score", "long.csv", "--bank", "bank/items.csv").err


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "irtbench", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in done.stdout for name in ("fit", "score", "simulate"))
    assert not {"numpy", "pandas", "scipy"} & {
        line.split("|")[-1].strip() for line in done.stderr.splitlines()
    }
