"""The paper and the README say what data_irt/ says, and nothing generated goes unused."""

import re
import shutil

import pandas as pd
import pytest

from study.ledger import join_claims
from study.publish import latex_files, pages, producers
from study.reporting import FindingChanged
from study.workspace import Results


@pytest.fixture(scope="module")
def results(root):
    return Results(root / "data_irt")


@pytest.fixture(scope="module")
def generated(results):
    return latex_files(results)


@pytest.fixture(scope="module")
def source(root):
    """The paper's text: paper.tex and the sections that it includes."""
    main = (root / "paper/paper.tex").read_text()
    included = [root / f"paper/{name}.tex" for name in re.findall(r"\\input\{(sections/.+?)\}", main)]
    assert sorted(included) == sorted(root.glob("paper/sections/*.tex"))
    return re.sub(r"(?<!\\)%.*", "", main + "".join(path.read_text() for path in included))


@pytest.fixture
def copy(results, tmp_path):
    return Results(shutil.copytree(results.folder, tmp_path / "data_irt"))


def used(command, source):
    return set(re.findall(rf"\\{command}(?:\[.*?\])*\{{(.+?)\}}", source))


def test_tracked_results_are_real(results):
    assert not results.simulated


def test_generated_files_are_current(root, generated):
    tracked = {path.name: path.read_text(encoding="utf-8") for path in root.glob("paper/generated/*.tex")}
    assert tracked.keys() == generated.keys()
    assert [name for name in tracked if tracked[name] != generated[name]] == [], "run `make paper`"


def test_no_macro_or_table_is_missing_or_unused(root, source, generated):
    reports = "".join(path.read_text(encoding="utf-8") for path in root.glob("notebooks/study/**/*.py"))
    defined, in_findings = used("defineresult", generated["macros.tex"]), re.findall(r"<([\w.]+)>", reports)
    assert used("result", source) - defined == set()
    assert defined - used("result", source) - set(in_findings) == set()
    assert {f"{name}.tex" for name in used("generated", source)} == generated.keys() - {"macros.tex"}


def test_no_figure_is_missing_or_unused(root, results, source):
    drawn = {draw.__name__ for draw in producers("figure") if draw(results).axes}
    notebooks = "".join(path.read_text(encoding="utf-8") for path in root.glob("notebooks/*.ipynb"))
    shown = {name for name in drawn if f"{name}(results)" in notebooks}
    assert drawn == used("includegraphics", source) | shown
    assert drawn == {path.stem for path in root.glob("figures/*.pdf")}


def test_citations_and_labels_resolve(root, source):
    cited = {key.strip() for keys in used("cite[a-z]*", source) for key in keys.split(",")}
    assert cited == set(re.findall(r"@\w+\{(.+?),", (root / "paper/references.bib").read_text()))
    assert used("(?:eq)?ref", source) <= used("label", source)


def test_the_ledger_joins_every_notebooks_rows(results, copy):
    join_claims(copy)
    pd.testing.assert_frame_equal(copy.read("replication"), results.read("replication"))


def test_the_pages_generated_blocks_are_current(root, results):
    for path, text in pages(results, root).items():
        assert text == (root / path).read_text(encoding="utf-8"), "run `make paper`"


def test_a_finding_that_changes_direction_stops_the_build(copy):
    rankings = copy.read("calibration/rankings")
    rankings.loc[rankings["statistic"] == "half_gain", ["estimate", "low", "high"]] *= -1
    copy.write("calibration/rankings", rankings)
    with pytest.raises(FindingChanged, match="more stable"):
        latex_files(copy, ("calibration",))
