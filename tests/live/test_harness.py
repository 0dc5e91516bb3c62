"""Our side of the exchange with the harness. A script stands in for the worker, so lm-eval is not needed."""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from irtbench.errors import InputError
from irtbench.tool.live.commands import ToolCommand, find_tool
from irtbench.tool.live.harness_worker import check_version, score_document

pytestmark = pytest.mark.skipif(os.name != "posix", reason="runs a script by its first line")

WORKER = """
import json, sys
plan = json.load(open("plan.json"))
print(json.dumps(sys.argv[2:]) + "\\n", end="", file=open("starts.jsonl", "a"), flush=True)
print(json.dumps(plan["loaded"]))
for line in sys.stdin:
    print(line, end="", file=open("asked.jsonl", "a"), flush=True)
    print(json.dumps({"item": json.loads(line)["item"], "scores": plan["scores"], "prompt_hash": "hash"}))
"""
LOADED = {"sizes": {"sums": 60}, "shots": {"sums": 5}}
SCORES = {"loose": {"acc": 0, "pair": None}, "strict": {"acc_norm": 0, "acc": 1, "mc2": 0.6, "pair": None}}
RECORD = {"metric": "acc", "shots": 5, "harness": {"task": "sums", "filter": "strict"}}


@pytest.fixture
def cat(irtbench, make_bank, tmp_path):
    make_bank(**RECORD)
    python = tmp_path / "python"
    python.write_text(f"#!{sys.executable} -S{WORKER}")
    python.chmod(0o755)

    def call(*options, loaded=LOADED, launcher=()):
        Path("plan.json").write_text(json.dumps({"loaded": loaded, "scores": SCORES}))
        command = [*launcher, python, "-m", "lm_eval", "--model_args", "api_key=secret,pretrained=org/model"]
        return irtbench(
            "cat", "--bank", "bank", "--out", "test.json", "--max-items", 6, *options, "--", *command
        )

    return call


def lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def saved():
    return json.loads(Path("test.json").read_text())


def test_the_model_is_loaded_once_with_the_banks_task_and_shots(cat):
    outcome = cat()
    assert outcome.status == 0 and "Warning" not in outcome.err
    ((defaults, *arguments),) = lines("starts.jsonl")
    assert json.loads(defaults) == {"tasks": ["sums"], "num_fewshot": 5}
    assert arguments == ["--model_args", "api_key=secret,pretrained=org/model"]
    assert all((one["task"], str(one["doc_id"])) == ("sums", one["item"]) for one in lines("asked.jsonl"))
    assert saved()["model"] == "org/model"
    assert saved()["protocol"] == {
        "task": "sums",
        "shots": 5,
        "threshold": None,
        "filter": "strict",
        "metric": "acc",
    }


@pytest.mark.parametrize(
    ("options", "correct"),
    [
        ([], True),
        (["--metric", "acc_norm"], False),
        (["--filter", "loose"], False),
        (["--metric", "mc2", "--threshold", 0.5], True),
        (["--metric", "mc2", "--threshold", 0.7], False),
    ],
)
def test_which_score_counts(cat, options, correct):
    outcome = cat(*options)
    assert [one["correct"] for one in saved()["answers"]] == [correct] * 6
    assert ("was calibrated with" in outcome.err) == bool(options)


@pytest.mark.parametrize(
    ("options", "loaded", "message"),
    [
        (["--metric", "f1"], LOADED, "Choose --metric from 'acc_norm'"),
        (["--metric", "mc2", "--preset", "atlas"], LOADED, "Give --threshold"),
        (["--budget", 5], LOADED, "reports no costs"),
        (["--metric", "pair"], LOADED, "gave no number"),
        ([], {"sizes": {"other": 60}, "shots": {"other": 5}}, "--trust-ids"),
        ([], {**LOADED, "sizes": {"sums": 58}}, "no item '58', '59'"),
        ([], {"error": "ModuleNotFoundError: No module named 'lm_eval'"}, "pip install"),
    ],
)
def test_what_cannot_be_scored_is_refused(cat, options, loaded, message):
    outcome, was_asked = cat(*options, loaded=loaded), "--metric" in options
    assert (outcome.status, outcome.out) == (2, "") and message in outcome.err
    # A draw is saved before it is asked, and a refusal before that leaves no file.
    assert [json.loads(path.read_text())["answers"] for path in Path().glob("test.json")] == [[]] * was_asked


def test_unverified_ids_are_refused_before_the_model_loads(cat, make_bank):
    make_bank(**RECORD, ids_verified=False)
    assert "--trust-ids" in cat().err and not Path("starts.jsonl").exists()
    assert cat("--trust-ids").status == 0


def test_other_shots_warn_and_cannot_join_saved_answers(cat):
    assert "calibrated with shots '5'" in cat(loaded={**LOADED, "shots": {"sums": 0}}).err
    outcome = cat("--max-items", 9)
    assert outcome.status == 2 and "obtained with shots 0, and not 5" in outcome.err
    assert len(saved()["answers"]) == 6


def test_a_bank_of_several_tasks(cat, make_bank):
    make_bank(["a/0", "a/1", "b/0"], harness={"task": ["a", "b"]})
    assert cat(loaded={"sizes": {"a": 2, "b": 1, "c": 9}, "shots": dict.fromkeys("abc", 0)}).status == 0
    assert sorted((one["task"], one["doc_id"]) for one in lines("asked.jsonl")) == [
        ("a", 0),
        ("a", 1),
        ("b", 0),
    ]


@pytest.mark.parametrize(
    ("start", "python"),
    [
        ("BIN/lm-eval", "/elsewhere/python3"),
        ("env A=1 HOME=/x/lm_eval BIN/lm-eval", "env A=1 HOME=/x/lm_eval /elsewhere/python3"),
        ("env PATH=BIN lm-eval", "env PATH=BIN /elsewhere/python3"),
        ("srun -J lm_eval --gpus 1 BIN/lm-eval", "srun -J lm_eval --gpus 1 /elsewhere/python3"),
        ("srun env A=1 python -m lm_eval", "srun env A=1 python"),
        ("uvx --from lm-eval[api] lm_eval", "uvx --from lm-eval[api] python"),
        ("uvx --with torch lm-eval@0.4.13", "uvx --with torch --from lm-eval@0.4.13 python"),
        ("uv run --extra evals lm_eval", "uv run --extra evals python"),
        ("uv run -m lm_eval", "uv run python"),
        ("python -u -m lm_eval", "python -u"),
    ],
)
def test_the_harness_runs_under_its_own_python_behind_any_launcher(tmp_path, start, python):
    script = tmp_path / "lm-eval"
    script.write_text("#!/elsewhere/python3\n")
    script.chmod(0o755)
    start, python = (
        [word.replace("BIN", str(tmp_path)) for word in line.split()] for line in (start, python)
    )
    assert find_tool([*start, "run", "-t", "x"]) == ToolCommand("lm_eval", python, ["run", "-t", "x"])


def test_other_commands(cat):
    assert cat(launcher=["env", "A=1", "nice"]).status == 0
    assert find_tool(["uvx", "inspect", "eval", "t.py"]).python == ["uvx", "--from", "inspect-ai", "python"]
    for plain in ("python model.py --backend lm_eval", "env A=1 ./agent --backend lm_eval", "inspect view"):
        assert find_tool(plain.split()) is None
    with pytest.raises(InputError, match="through 'accelerate'"):
        find_tool(["accelerate", "launch", "-m", "lm_eval"])


def test_it_gives_the_warnings_of_score(cat, make_bank):
    make_bank(**RECORD, protocol={"chat_template": False, "stop_tokens": ["Q:"]}, fingerprints={"3": "old"})
    hashes = {f"sums/{k}": "new" for k in range(60)}
    loaded = LOADED | {"chat_template": True, "stop_tokens": ["."], "doc_hashes": hashes}
    messages = cat("--filter", "loose", loaded=loaded).err
    for words in ("chat template", "stopped at 'Q:'", "1 question differs", "in another format"):
        assert words in messages


@pytest.mark.parametrize(
    "start",
    [
        "#!{python}\n",
        "#!/bin/sh\n'''exec' \"{python}\" \"$0\" \"$@\"\n' '''\n",
        "#!/bin/sh\n'''exec' '{python}' \"$0\" \"$@\"\n' '''\n",
        "#!/usr/bin/env python\n",
    ],
)
def test_a_harness_whose_path_has_a_space(tmp_path, start):
    folder = tmp_path / "my env"
    folder.mkdir()
    python = folder / ("python" if "env" in start else "python3.12")
    python.touch(0o755)
    (folder / "lm_eval").write_text(start.format(python=python))
    (folder / "lm_eval").chmod(0o755)
    assert find_tool([str(folder / "lm_eval"), "-t", "x"]).python == [str(python)]


def test_an_unknown_release_of_the_harness_is_named():
    for known in ("0.4.12", "0.4.13", "0.5.0.dev1"):
        check_version(known)
    for unknown in ("0.4.9.2", "0.6.0", "1.0"):
        with pytest.raises(ImportError, match=f"cannot drive lm-eval {unknown}"):
            check_version(unknown)


def test_an_accuracy_test_takes_partial_credit_and_filtered_items(cat, make_bank):
    make_bank(range(58), **RECORD, excluded=pd.DataFrame({"reason": "flat"}, index=["58", "59"]))
    outcome = cat("--margin", 0, "--max-items", 60, "--metric", "mc2", "--parallel", 2, "--format", "json")
    assert outcome.rows[0]["full_accuracy"] == pytest.approx(0.6)
    assert sorted(one["doc_id"] for one in lines("asked.jsonl")) == list(range(60))
    assert len(lines("starts.jsonl")) == 2 and outcome.err.count("metric 'mc2'.") == 1


def test_an_accuracy_test_says_when_the_task_has_further_items(cat):
    assert "has 70 items" in cat("--margin", 5, loaded={**LOADED, "sizes": {"sums": 70}}).err


@pytest.mark.parametrize(
    ("kind", "output"), [("loglikelihood", (float("nan"), False)), ("generate_until", None)]
)
def test_a_model_that_returns_nothing_usable_is_not_scored(kind, output):
    model = SimpleNamespace(**{kind: lambda queries: [output] * len(queries)})
    query = SimpleNamespace(request_type=kind, repeats=1, resps=[])
    with pytest.raises(ValueError, match="the model returned"):
        score_document(model, None, [query])
