"""`make check` must be able to fail."""

import runpy
import shutil
import sys
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from study.intervals import bootstrap_means
from study.publish import latex_files
from study.workspace import Results


@pytest.fixture
def check(root, tmp_path, monkeypatch):
    """The script's exit status after `change` has edited a copy of one tracked table."""

    def run(name, change, *options):
        for folder in ("tracked", "rerun"):
            (tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / "data_irt" / name, tmp_path / folder / name)
        table = pd.read_csv(tmp_path / "rerun" / name)
        change(table)
        table.to_csv(tmp_path / "rerun" / name, index=False)
        arguments = [str(tmp_path / "tracked"), str(tmp_path / "rerun"), *options]
        monkeypatch.setattr(sys, "argv", ["compare_results.py", *arguments])
        with pytest.raises(SystemExit) as ended:
            runpy.run_path(str(root / "scripts/compare_results.py"), run_name="__main__")
        return ended.value.code

    return run


def edit(column, change, rows=1):
    def apply(table):
        chosen = table[column].dropna().index[:rows]
        table.loc[chosen, column] = table.loc[chosen, column].map(change)

    return apply


def flip(verdict):
    return "not reproduced" if verdict == "reproduced" else "reproduced"


@pytest.mark.parametrize(
    ("name", "change", "status"),
    [
        ("replication.csv", edit("verdict", flip), 1),
        ("replication.csv", edit("ours", lambda value: value + 0.5), 1),
        ("replication.csv", edit("ours", lambda value: value * 1.0001, rows=None), 0),
        ("adaptive/cv_means.csv", edit("estimate", lambda value: value * 2 + 1), 1),
        ("adaptive/cv_means.csv", edit("estimate", lambda value: float("nan")), 1),
        ("calibration/banks.csv", edit("median_se", lambda value: value * 1.2), 1),
        ("banks/arc/items.csv", edit("b", lambda value: value + 3), 0),
        ("banks/arc/items.csv", edit("b", lambda value: value + 3, rows=50), 1),
        ("banks/arc/items.csv", edit("accuracy", lambda value: value / 2), 1),
    ],
)
def test_one_changed_result_fails_unless_its_column_has_an_allowance(check, name, change, status):
    assert check(name, change) == status


def test_report_only_names_the_change_and_succeeds(check, capsys):
    assert check("replication.csv", edit("verdict", flip), "--report-only") == 0
    assert "CHANGED replication.csv: 1 of" in capsys.readouterr().out


LEDGER = "claim,ours,low,high,verdict,borderline\nx,{},0.4,0.6,{},{}\n"
ESTIMATE = "name,estimate,low,high\nx,{},0.4,0.6\n"


@pytest.mark.parametrize(
    ("name", "tracked", "rerun", "agrees"),
    [
        # Whether they agree with the same banks, and with another processor's.
        ("new/means.csv", ESTIMATE.format(0.5), ESTIMATE.format(0.51), (True, True)),
        ("new/means.csv", ESTIMATE.format(0.5), ESTIMATE.format(0.58), (False, True)),
        ("new/means.csv", ESTIMATE.format(0.5), ESTIMATE.format(0.65), (False, False)),
        ("new/means.csv", ESTIMATE.format(0.5), ESTIMATE.format(""), (False, False)),
        ("new/means.csv", ESTIMATE.format(0.5), ESTIMATE.format("high"), (False, False)),
        ("new/means.csv", ESTIMATE.format("inf"), ESTIMATE.format(0.5), (False, False)),
        ("new/means.csv", ESTIMATE.format(0.5), "name,estimate,low,high\n", (False, False)),
        ("new/means.csv", ESTIMATE.format(0.5), "", (False, False)),
        ("new/means.csv", ESTIMATE.format(0.5), None, (False, False)),
        ("new/means.csv", None, ESTIMATE.format(0.5), (False, False)),
        (
            "new/means.csv",
            "estimate,low,high\n0.98,0.9545,1\n",
            "estimate,low,high\n0.97,0.9189,1\n",
            (False, True),
        ),
        ("new/means.csv", "estimate,low,high\n0,0,0\n", "estimate,low,high\n0.01,0,0.03\n", (False, True)),
        ("accuracy/trace.csv", "item\na\n", "item\nb\nc\n", (False, True)),
        ("new/counts.csv", "models\n3326\n", "models\n3327\n", (False, True)),
        ("new/counts.csv", "models\n3326\n", "models\n4000\n", (False, False)),
        ("new/flags.csv", "flag\n" + "True\n" * 200, "flag\nFalse\n" + "True\n" * 199, (False, False)),
        ("new/notes.txt", "a", "b", (False, False)),
        ("new/record.json", '{"a": [{"b": 1.0}], "c": []}', '{"a": [{"b": 2.0}], "c": []}', (False, False)),
        ("new/record.json", '{"checksums": {"a": "1"}}', '{"checksums": {"a": "2"}}', (True, True)),
        ("replication.csv", "ours\n0.988\n", "ours\n0.975\n", (False, False)),
        ("replication.csv", LEDGER.format(0.5, "a", False), LEDGER.format(0.5, "b", True), (False, False)),
        ("replication.csv", LEDGER.format(0.5, "a", True), LEDGER.format(0.5, "b", True), (False, True)),
        ("replication.csv", LEDGER.format(0.5, "a", True), LEDGER.format(0.9, "b", True), (False, False)),
    ],
)
def test_the_tolerances_hold_for_any_file(root, tmp_path, name, tracked, rerun, agrees):
    compare = runpy.run_path(str(root / "scripts/compare_results.py"))["compare_folders"]

    def write(path, text):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        if text is not None:
            (tmp_path / path).write_text(text)

    write(f"tracked/{name}", tracked)
    write(f"rerun/{name}", rerun)
    write("tracked/banks/arc/items.csv", "item,a\n1,1.5\n")
    for slope, expected in zip((1.5, 1.5001), agrees, strict=True):
        write("rerun/banks/arc/items.csv", f"item,a\n1,{slope}\n")
        assert compare(tmp_path / "tracked", tmp_path / "rerun")[1][name][0] == expected


def coverages(seed, shift=0.0):
    """Simulated: 300 cells' coverage in 5 runs of 40 models, with limits from resampling the models.

    Another seed draws a quarter of the runs anew, which is far more than another processor's bank does.
    """
    kept, fresh = np.random.default_rng(0), np.random.default_rng(seed)
    chance = kept.choice([0.5, 0.95, 0.995], 300)
    luck = np.where(kept.random((5, 40, 300)) < 0.25, fresh.random((5, 40, 300)), kept.random((5, 40, 300)))
    covered = pd.DataFrame((luck < chance + shift).mean(axis=0))
    return bootstrap_means(covered, covered.index.to_series()).rename_axis("cell")


@pytest.mark.parametrize(
    ("rerun", "agrees"),
    [
        *((partial(coverages, seed), True) for seed in range(2, 7)),
        (partial(coverages, 2, shift=-0.05), False),
        (partial(coverages, 2, shift=-0.2 * (np.arange(300) == 7)), False),
    ],
)
def test_other_draws_pass_on_another_processor_and_a_changed_coverage_fails(root, tmp_path, rerun, agrees):
    compare = runpy.run_path(str(root / "scripts/compare_results.py"))["compare_file"]
    files = tmp_path / "tracked.csv", tmp_path / "rerun.csv"
    coverages(1).to_csv(files[0])
    rerun().to_csv(files[1])
    assert compare("accuracy/methods.csv", *files, other_banks=True)[0] == agrees
    assert not compare("accuracy/methods.csv", *files, other_banks=False)[0]


def test_no_number_in_the_paper_comes_from_a_table_with_an_allowance(root, tmp_path, monkeypatch):
    copy = shutil.copytree(root / "data_irt", tmp_path / "data_irt")  # no other test has these files cached
    allowances = runpy.run_path(str(root / "scripts/compare_results.py"))["ALLOWANCES"]
    read_csv = pd.read_csv
    columns = {}

    def recording(path, **options):
        table = read_csv(path, **options)
        if isinstance(path, Path) and path.is_relative_to(copy):
            columns[path.relative_to(copy).as_posix()] = set(table)
        return table

    monkeypatch.setattr(pd, "read_csv", recording)
    latex_files(Results(copy))
    assert len(columns) > 20
    for files, lenient in allowances.items():
        assert [
            name for name in columns if fnmatch(name, files) and columns[name] & set(lenient.split())
        ] == []
