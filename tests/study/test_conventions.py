"""The conventions that let one search find a result, and one record add a benchmark."""

import ast
import re
from pathlib import Path

import pandas as pd
import pytest

from irtbench import Responses
from study.datasets import DATASETS, Dataset
from study.ledger import published, read_claims
from study.sources.synthetic import simulate_collection
from study.workspace import WORKDIR_VARIABLE, CleanData, Collection, Results, Workspace

PRINTING = ("plots", "report", "publish")


@pytest.fixture(scope="module")
def sources(root):
    paths = root.glob("notebooks/study/**/*.py")
    return {path.relative_to(root).as_posix(): path.read_text(encoding="utf-8") for path in paths}


def files_with(text, sources):
    return [name for name, source in sources.items() if text in source]


def test_each_macro_stands_whole_in_the_file_that_its_comment_names(root, sources):
    lines = (root / "paper/generated/macros.tex").read_text(encoding="utf-8").splitlines()
    assert lines
    for line in lines:
        name, function, file = re.fullmatch(r"\\defineresult\{(.+?)\}.*% (\w+) in (\S+)", line).groups()
        assert files_with(f'"{name}": ', sources) == [file]
        assert f"def {function}(" in sources[file]


def test_each_table_and_figure_is_one_function_of_its_name(root, sources):
    for path in root.glob("paper/generated/*.tex"):
        if path.stem != "macros":
            (file,) = files_with(f"def {path.stem}(results", sources)
            assert path.read_text(encoding="utf-8").startswith(f"% {path.stem} in {file}\n")
    for path in root.glob("figures/*.pdf"):
        assert len(files_with(f"def {path.stem}(results", sources)) == 1


def test_no_analysis_imports_what_prints_it(sources):
    wrong = []
    for name, source in sources.items():
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("study."):
                imported = {*node.module.split("."), *(alias.name for alias in node.names)}
                if imported.intersection(PRINTING) and Path(name).stem not in PRINTING:
                    wrong.append((name, node.module))
    assert wrong == []


def test_each_published_figure_has_one_id_a_source_and_a_place(root):
    table = pd.read_csv(root / "notebooks/study/published.csv")
    assert table["id"].is_unique
    assert table.notna().all(axis=None)
    with pytest.raises(KeyError, match="no figure 'atlas.absent'"):
        published("atlas.absent")


def test_claim_ids_are_unique_across_notebooks(root):
    assert read_claims(Results(root / "data_irt")).index.is_unique


def test_a_rewritten_table_is_read_afresh_and_a_changed_copy_is_not_kept(tmp_path):
    results = Results(tmp_path)
    for value in (1, 2):
        results.write("study/table", pd.DataFrame({"x": [value]}))
        table = results.read("study/table")
        table.loc[0, "x"] = 9
        assert results.read("study/table")["x"].tolist() == [value]


def test_new_records_reach_the_demo_and_only_the_demo_shrinks_sizes(tmp_path, monkeypatch):
    def own_models(rng, name):
        models = pd.DataFrame({"lineage": ["one", "one"]}, pd.Index(["a", "b"], name="model"))
        return Collection(
            responses={name: Responses([[0], [1]], models.index, ["q"])}, tables={"models": models}
        )

    monkeypatch.delenv(WORKDIR_VARIABLE, raising=False)
    monkeypatch.setitem(DATASETS, "plain", Dataset("plain", "Plain", load=None))
    monkeypatch.setitem(DATASETS, "own", Dataset("own", "Own", load=None, simulate=own_models))
    clean, workspace = CleanData(tmp_path / "data_clean"), Workspace(tmp_path)
    clean.save(simulate_collection())
    assert clean.responses("plain").shape == clean.responses("arc").shape
    assert clean.models().loc[clean.responses("own").models, "family"].tolist() == ["one", "one"]
    assert workspace.sizes("calibration", draws=300).draws == 20
    with pytest.raises(KeyError, match="draws"):
        workspace.sizes("calibration", drows=300)
    clean.save(Collection(simulated=False))
    assert workspace.sizes("calibration", draws=300).draws == 300
