"""`irtbench cat` with a real program at the other end of the pipe."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from irtbench.sampling.sampled_test import AdaptiveTest
from irtbench.tool.live.program import Process, Program
from irtbench.tool.readers.banks import load_bank

HERE = Path(__file__).parent
MODEL = [sys.executable, "-S", str(HERE / "scripted_model.py")]
CAT = ["cat", "--bank", "bank", "--out", "test.json", "--format", "json", "--max-items", "12"]
CAT += ["--se", "0.1", "--seed", "0"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


@pytest.fixture
def bank(make_bank):
    return make_bank()


@pytest.fixture
def cat(irtbench, bank):
    def call(*options, faults=None, command=MODEL):
        Path("faults.json").write_text(json.dumps(faults or {}))
        return irtbench(*CAT, *options, "--", *command)

    return call


@pytest.fixture
def time_only(monkeypatch, wait_for):
    """Times one question alone, from when a file exists, so that a slow machine times out no other."""
    monkeypatch.setattr(Program, "seconds_to_exit", 600)
    receive = Process.receive
    numbers = itertools.count(1)

    def choose(question, once):
        def timed(process, timeout):
            if next(numbers) != question:
                return receive(process, None)
            wait_for(Path(once).exists)
            return receive(process, timeout)

        monkeypatch.setattr(Process, "receive", timed)

    return choose


def lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()] if Path(name).exists() else []


def answers():
    return json.loads(Path("test.json").read_text())["answers"]


def in_python(bank, outcomes, **settings):
    test = AdaptiveTest(bank, **settings)
    while not test.done:
        item = test.next_item()
        test.skip(item) if outcomes[item] is None else test.record(item, outcomes[item])
    return test


def assert_scored_as_saved(result, bank):
    test = in_python(bank, {one["item"]: one["correct"] for one in answers()}, max_items=12)
    assert list(test.trace["item"]) == [one["item"] for one in answers()]
    assert (result["theta"], result["se"]) == pytest.approx((test.theta, test.se))
    assert (result["low"], result["high"]) == pytest.approx(test.interval)
    assert result["full_accuracy"] == pytest.approx(test.accuracy)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


def test_it_gives_the_same_test_as_the_library(cat, bank):
    outcome = cat()
    (result,) = outcome.rows
    assert_scored_as_saved(result, bank)
    assert lines("asked.txt") == [one["item"] for one in answers()]
    assert {one["correct"] for one in answers()} == {True, False}
    assert (result["n_items"], result["n_skipped"], result["stop_reason"]) == (12, 0, "item limit")
    assert outcome.err.count("  theta ") == 12


def test_a_preset_gets_every_setting_and_gives_no_interval_for_accuracy(cat, bank):
    (row,) = cat("--preset", "atlas", "--seed", 5, "--se", 0.7, "--min-items", 4, "--max-exposure", 0.6).rows
    settings = {"preset": "atlas", "seed": 5, "se": 0.7, "min_items": 4, "max_items": 12, "max_exposure": 0.6}
    test = in_python(bank, {one["item"]: one["correct"] for one in answers()}, **settings)
    assert list(test.trace["item"]) == lines("asked.txt")
    assert json.loads(Path("test.json").read_text())["settings"].items() >= settings.items()
    assert (row["accuracy_basis"], row["full_accuracy_low"], row["full_accuracy_high"]) == (
        "bank prediction",
        None,
        None,
    )


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ("crash", "ended with status 3"),
        ("flood", "not a JSON object"),
        ("Loading the model...", "belongs on standard error"),
        ("\xff\xfe", "not a JSON object"),
        ("false", "not a JSON object"),
        ("[" * 5000, "not a JSON object"),
        ('{"correct": false}', 'must repeat the "item"'),
        ('{"item": "another", "correct": false}', 'must repeat the "item"'),
        ('{"item": "ITEM"}', "must be true or false"),
        ('{"item": "ITEM", "correct": null}', "must be true or false"),
        ('{"item": "ITEM", "correct": "false"}', "must be true or false"),
        ('{"item": "ITEM", "correct": 1.4}', "must be true or false"),
        ('{"item": "ITEM", "correct": true, "cost": "$2"}', "must be a number"),
        ('{"item": "ITEM", "correct": NaN}', "must be true or false"),
        ('{"item": "ITEM", "correct": false, "error": "rate limit \\ud800\\u001b[2J"}', "rate limit"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_reply_is_skipped_and_never_wrong(cat, bank, fault, problem):
    outcome = cat(faults={3: fault})
    (result,) = outcome.rows
    assert [k for k, one in enumerate(answers()) if one["correct"] is None] == [2]
    assert problem in answers()[2]["problem"]
    assert (result["n_items"], result["n_skipped"]) == (11, 1)
    assert "1 item skipped" in outcome.err and "\x1b" not in outcome.err
    assert_scored_as_saved(result, bank)


@pytest.mark.parametrize(
    ("reply", "correct"),
    [
        ('{"item": ITEM, "correct": 1}', True),
        ('{"item": "ITEM", "correct": true, "error": false}', True),
        ('{"item": "ITEM", "correct": false, "error": ""}', False),
        ('\n{"item": "ITEM", "correct": 0.0, "error": null, "text": "7"}\r', False),
    ],
)
def test_other_spellings_of_an_answer(cat, reply, correct):
    assert cat(faults={"always": reply}).status == 0
    assert {one["correct"] for one in answers()} == {correct}


@posix_only
def test_a_timeout_is_skipped_and_ends_the_programs_children(cat, bank, time_only, wait_for):
    time_only(2, once="hanging.json")
    (result,) = cat("--timeout", 0.2, faults={2: "hang"}).rows
    assert "no reply within 0.2 s" in answers()[1]["problem"]
    assert (result["n_items"], result["n_skipped"]) == (11, 1)
    assert_scored_as_saved(result, bank)
    wait_for(lambda: not any(map(is_running, *lines("hanging.json"))))


@pytest.mark.parametrize("preset", ["default", "fluid"])
def test_an_outage_pauses_the_test_and_costs_no_item(cat, preset):
    paused = cat("--preset", preset, faults=dict.fromkeys((5, 6, 7), "crash"))
    assert (paused.status, paused.out) == (2, "")
    assert "paused" in paused.err and len(answers()) == 4
    (resumed,) = cat("--preset", preset).rows
    assert (resumed["n_items"], resumed["n_skipped"], len(lines("asked.txt"))) == (12, 0, 15)


def test_more_failures_can_be_allowed(cat):
    (result,) = cat("--max-failures", 4, faults=dict.fromkeys((1, 2, 3, 5, 6, 7), "crash")).rows
    assert (result["n_items"], result["n_skipped"]) == (6, 6)


def test_an_exposure_cap_that_leaves_no_item_is_refused(cat):
    outcome = cat("--max-exposure", 1e-6)
    assert (outcome.status, outcome.out) == (2, "") and "exposure" in outcome.err


def test_no_answers_give_no_score(cat):
    outcome = cat("--max-failures", 1000, faults={"always": '{"item": "ITEM", "error": "down"}'})
    assert (outcome.status, outcome.out, answers()) == (2, "", [])


@posix_only
@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT"])
def test_a_killed_test_resumes_with_nothing_lost_or_answered_twice(cat, name, start, wait_for):
    Path("faults.json").write_text(json.dumps({3: "crash", 7: "hang"}))
    first = start([sys.executable, "-m", "irtbench", *CAT, "--exposure-log", "seen.jsonl", "--", *MODEL])
    wait_for(Path("hanging.json").exists, first)
    first.send_signal(getattr(signal, name))
    (pids,) = lines("hanging.json")
    assert first.wait() == (-signal.SIGKILL if name == "SIGKILL" else 130)
    wait_for(lambda: not any(map(is_running, pids)))
    assert len(answers()) == 6

    resumed = cat("--exposure-log", "seen.jsonl").rows

    items, saved = [one["item"] for one in answers()], answers()
    # Only the item that was open at the kill, and had no answer, is shown again.
    assert lines("asked.txt") == items[:7] + items[6:]
    assert [entry["item"] for entry in lines("seen.jsonl")] == lines("asked.txt")
    for file in ("test.json", "asked.txt"):
        Path(file).unlink()
    assert resumed == cat(faults={3: "crash"}).rows
    assert saved == answers()


@posix_only
def test_under_nohup_a_hangup_ends_nothing(cat, start, wait_for):
    Path("faults.json").write_text(json.dumps({1: "wait"}))
    process = start(["nohup", sys.executable, "-m", "irtbench", *CAT, "--", *MODEL])
    wait_for(Path("asked.txt").exists, process)
    process.send_signal(signal.SIGHUP)
    Path("go").touch()
    assert (process.wait(), len(answers())) == (0, 12)


@posix_only
def test_a_program_may_clean_up_before_it_is_killed(cat, time_only):
    script = 'trap "touch cleaned; exit" TERM; read -r request; : > ready; while :; do sleep 1; done'
    time_only(1, once="ready")
    assert cat("--timeout", 0.2, "--max-failures", 1, command=["sh", "-c", script]).status == 2
    assert Path("cleaned").exists()


@pytest.mark.parametrize("name", ["trace.csv", "trace.tsv", "trace.parquet"])
def test_a_trace_replaces_an_earlier_trace(cat, name):
    assert cat("--trace", name, "--preset", "atlas").status == 0
    assert cat("--trace", name, "--out", "other.json", "--max-items", 5).status == 0
    trace = pd.read_parquet(name) if "parquet" in name else pd.read_csv(name, sep=None, engine="python")
    assert list(trace["item"].astype(str)) == lines("asked.txt")[12:] and "information" in trace


def test_other_settings_reuse_a_tests_answers(cat):
    cat()
    assert cat("--max-items", 15).rows[0]["n_items"] == 15
    assert "nothing left to ask" in cat("--max-items", 5).err
    assert cat("--preset", "atlas").status == 0
    assert cat("--max-items", 40).rows[0]["n_items"] == 40
    assert lines("asked.txt") == [one["item"] for one in answers()] and len(answers()) == 40


def test_answers_of_two_models_or_banks_never_mix(cat, make_bank):
    cat("--name", "first")
    before = Path("test.json").read_bytes()
    assert "give --name" in cat(command=[*MODEL, "other"]).err
    assert cat("--name", "second").status == 2
    make_bank(range(1, 61), folder="other", name="bank")
    assert "another bank" in cat("--bank", "other").err
    assert Path("test.json").read_bytes() == before
    assert cat("--name", "first", "--max-items", 14, command=[*MODEL, "--faster"]).status == 0
    assert len(lines("asked.txt")) == 14


def test_two_tests_cannot_share_a_file(cat):
    meddler = "import sys; sys.stdin.readline(); open('test.json', 'w').write('theirs')"
    outcome = cat(command=[sys.executable, "-c", meddler])
    assert outcome.status == 2 and "changed during the test" in outcome.err
    assert Path("test.json").read_text() == "theirs"


def test_the_exposure_log_is_shared_and_survives_a_cut_line(cat):
    cat("--name", "one", "--exposure-log", "logs/seen.jsonl")
    log = Path("logs/seen.jsonl")
    log.write_bytes(log.read_bytes()[:-20])
    second = cat("--name", "two\n", "--out", "two.json", "--exposure-log", log)
    assert "1 damaged line, first at line 12" in second.err
    text = log.read_text().splitlines()
    entries = [json.loads(line) for line in text[:11] + text[12:]]
    assert [entry["model"] for entry in entries] == ["one"] * 11 + ["two\n"] * 12
    assert {(entry["version"], entry["bank"]) for entry in entries} == {(1, "bank")}


@pytest.mark.parametrize(("comparison", "erratic"), [("<", False), (">", True)])
def test_a_model_that_gets_only_hard_items_right_is_flagged(cat, comparison, erratic):
    program = f"""
import csv, json, sys
b = {{row["item"]: float(row["b"]) for row in csv.DictReader(open("bank/items.csv"))}}
for ask in map(json.loads, sys.stdin):
    print(json.dumps({{**ask, "correct": b[ask["item"]] {comparison} 0}}))
"""
    outcome = cat("--min-items", 60, "--max-items", 60, command=[sys.executable, "-c", program])
    assert (outcome.rows[0]["lz"] < -3) == ("do not fit" in outcome.err) == erratic


def test_ids_reach_the_program_as_they_are(cat, make_bank):
    ids = ["007", "7", "a b", 'quo"te', "naïve/数学", "$(touch x)", "=1+1"]
    make_bank(ids, folder="odd")
    assert cat("--bank", "odd").rows[0]["n_items"] == len(ids)
    assert sorted(lines("asked.txt")) == sorted(ids)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "bank/items.csv"], "not a saved test"),
        (["--out", "bank/bank.json"], "not a saved test"),
        (["--out", "bank"], "ordinary file"),
        (["--exposure-log", "bank/items.csv"], "not an exposure log"),
        (["--exposure-log", "test.json"], "different files"),
        (["--timeout", "nan"], "--timeout"),
        (["--se", "-1"], "se must be"),
        (["--metric", "acc"], "is for lm_eval"),
        (["--parallel", "2", "--preset", "atlas"], "different tests"),
        (["--within", "2"], "different tests"),
        (["--margin", "3"], "different tests"),
        (["--trace", "notes.csv"], "not a trace"),
        (["--margin", "nan"], "in points"),
        (["--margin", "3", "--ids", "bank/items.csv"], "one or the other"),
        (["--trace", "bank/items.csv"], "would replace"),
    ],
)
def test_bad_options_are_refused_before_anything_is_asked_or_written(cat, options, message):
    Path("notes.csv").write_text("step,item,response\n")
    before = {path: path.read_bytes() for path in Path("bank").iterdir()}
    outcome = cat(*options)
    assert outcome.status == 2 and message in outcome.err
    assert not Path("asked.txt").exists() and not Path("test.json").exists()
    assert before == {path: path.read_bytes() for path in Path("bank").iterdir()}


def test_a_mistyped_program_leaves_nothing_behind(cat):
    outcome = cat("--exposure-log", "seen.jsonl", command=["python model.py"])
    assert outcome.status == 2 and "separate words" in outcome.err
    assert not Path("seen.jsonl").exists() and not Path("test.json").exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-30], "damaged"),
        (lambda text: text.replace('"version": 3', '"version": 4'), "Upgrade irtbench"),
        (lambda text: text.replace('"answers"', '"replies"'), "'answers' is missing"),
        (lambda text: text.replace('"correct": true', '"correct": "yes"'), "true, false or null"),
        (
            lambda text: text.replace('"answers": [', '"answers": [' + '{"item": "1", "correct": true},' * 2),
            "own",
        ),
    ],
)
def test_a_damaged_saved_test_is_refused_and_kept(cat, damage, message):
    cat()
    damaged = damage(Path("test.json").read_text())
    Path("test.json").write_text(damaged)
    outcome = cat()
    assert outcome.status == 2 and message in outcome.err
    assert Path("test.json").read_text() == damaged


def test_a_saved_test_of_version_1_always_opens(cat):
    """The files in released/ are frozen. If this fails, mend the code and not them."""
    shutil.copy(HERE / "released" / "test.json", "test.json")
    frozen = answers()
    options = ["--bank", HERE / "released" / "bank", "--name", "frozen", "--se", 0, "--preset", "fluid"]
    (result,) = cat(*options).rows
    assert answers()[: len(frozen)] == frozen
    assert {one["correct"] for one in frozen} == {True, False, None}
    rest = set(load_bank(HERE / "released" / "bank").items.index) - {one["item"] for one in frozen}
    assert rest and sorted(lines("asked.txt")) == sorted(rest)
    assert (result["n_items"], result["n_skipped"]) == (9, 1)
