import json

import pandas as pd
import pytest

from irtbench.errors import InputError, IrtbenchWarning
from study.sources.collect import collect
from study.sources.pinned import fetch_sources, read_manifest
from study.sources.scores import OPTIONS, latest_scores, read_results_tree
from study.workspace import Accounting

STAMP = "2024-07-18T03-07-17.091809"


def run(model="org/a", score=0.5):
    return {
        "model_name": model,
        "results": {
            "leaderboard_bbh": {"acc_norm,none": 0.9},
            "leaderboard_bbh_snarks": {"acc_norm,none": score, "acc_norm_stderr,none": "N/A"},
            "leaderboard_math_hard": {"exact_match,none": 0.9},
            "leaderboard_math_algebra_hard": {"exact_match,none": 0.25},
            "leaderboard_gpqa_main": {"acc_norm,none": 0.3},
            "leaderboard_musr_team_allocation": {"acc_norm,none": 0.4},
        },
    }


def save(root, content, folder="org/a", stamp=STAMP, encoding="utf-8"):
    path = root / folder / f"results_{stamp}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding=encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_subtask_scores_are_read_and_group_totals_are_not(tmp_path, encoding):
    save(tmp_path, run(), encoding=encoding)
    runs, unreadable = read_results_tree(tmp_path, Accounting())
    assert list(runs["math"]) == ["model", "date", *OPTIONS["math"]]
    found = {name: table.iloc[0, 2:].dropna().to_dict() for name, table in runs.items()}
    assert found["bbh"] == {"snarks": 0.5} and found["math"] == {"algebra": 0.25}
    assert found["gpqa"] == {"main": 0.3} and found["musr"] == {"team_allocation": 0.4}
    assert unreadable.empty


def test_the_time_of_day_decides_between_runs_of_one_date(tmp_path):
    save(tmp_path, run(score=0.9))
    save(tmp_path, run(score=0.1), stamp="2024-07-18T15-00-00.000000")
    save(tmp_path, {"model_name": "org/a", "results": {}}, stamp="2025-01-01T00-00-00.000000")
    runs, _ = read_results_tree(tmp_path, Accounting())
    assert latest_scores(runs["bbh"], "bbh", Accounting()).loc["org/a", "snarks"] == 0.1


@pytest.mark.parametrize("folder", ["org/a", "org__a", "results/org/a"])
def test_the_folder_names_a_model_that_the_file_does_not(tmp_path, folder):
    save(tmp_path, run(model=None), folder)
    assert read_results_tree(tmp_path, Accounting())[0]["bbh"]["model"].tolist() == ["org/a"]


@pytest.mark.parametrize(
    ("content", "stamp", "reason"),
    [
        ('{"results": {"leader', STAMP, "not valid JSON"),
        ("", STAMP, "empty"),
        ("\x00\x01\x02 binary \x00", STAMP, "not text"),
        ("version https://git-lfs.github.com/spec/v1\n", STAMP, "git lfs pull"),
        ([1, 2], STAMP, "no `results`"),
        (run(score=55.0), STAMP, "leaderboard_bbh_snarks has the score 55.0"),
        (run(score="high"), STAMP, "not a number"),
        (run(), "2024-13-45T00-00-00", "no valid date"),
    ],
)
def test_an_unreadable_file_is_counted_and_named(tmp_path, content, stamp, reason):
    save(tmp_path, run())
    save(tmp_path, content, "org/b", stamp)
    save(tmp_path, "not a run", ".cache/org/b")
    account = Accounting()
    with pytest.warns(IrtbenchWarning, match="org/b"):
        runs, unreadable = read_results_tree(tmp_path, account)
    assert unreadable["file"].tolist() == [f"org/b/results_{stamp}.json"]
    assert reason in unreadable["reason"].item()
    assert account.table().set_index("step")["rows"].to_dict() == {"read": 2, "dropped": 1, "kept": 1}
    assert len(runs["bbh"]) == 1


def test_an_absent_or_empty_folder_has_no_runs(tmp_path):
    for folder in (tmp_path, tmp_path / "absent"):
        runs, unreadable = read_results_tree(folder, Accounting())
        assert runs == {} and list(unreadable) == ["file", "reason"] and unreadable.empty


def test_the_wrong_download_is_an_error_and_not_a_silent_fallback(tmp_path):
    (tmp_path / "train-00000-of-00001.parquet").touch()
    with pytest.raises(InputError, match="open-llm-leaderboard/results"):
        read_results_tree(tmp_path, Accounting())


def test_a_tree_replaces_the_pinned_scores(tmp_path, root, mirror, monkeypatch):
    monkeypatch.setenv("IRTBENCH_MIRROR", str(mirror))
    fetch_sources(read_manifest(root / "data_raw" / "manifest.csv"), tmp_path, progress=False)
    save(tmp_path / "results", run("someone/new"))
    tables = collect(tmp_path).tables
    assert tables["subtasks_bbh"]["snarks"].to_dict() == {"someone/new": 0.5}
    assert "someone/new" in tables["models"].index
    pinned = pd.read_parquet(tmp_path / "drift" / "bbh_scores.parquet")
    assert list(tables["subtasks_bbh"]) == sorted(pinned.columns[2:])
