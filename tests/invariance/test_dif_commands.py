import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from irtbench import mantel_haenszel
from irtbench.tool.cli.app import run


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs a command line in an empty folder, and returns its status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def call(line):
        with pytest.raises(SystemExit) as stop:
            run(line.split())
        return stop.value.code, *capfd.readouterr()

    return call


def save(responses, groups):
    responses.to_frame().to_csv("data.csv")
    groups.to_csv("groups.csv")


def test_dif_prints_the_library_result(command, two_groups):
    responses, groups = two_groups(deltas=[-4])
    save(responses, groups)
    status, out, err = command("dif data.csv --groups groups.csv --reference r --format csv")
    table = pd.read_csv(io.StringIO(out))
    assert status == 0
    assert table.columns[:5].tolist() == ["item", "delta", "se", "p", "category"]
    assert table["delta"].tolist() == pytest.approx(
        mantel_haenszel(responses, groups, reference="r").items["delta"].tolist()
    )
    assert "Flagged 1 of 40 items: 1 large (C), 0 moderate (B). Items favouring 'r': 1;" in err


def test_nothing_flagged_is_a_normal_result(command, two_groups):
    responses, groups = two_groups()
    save(responses, groups[2:])
    status, out, err = command("dif data.csv --groups groups.csv")
    assert (status, len(out.splitlines())) == (0, 42)
    assert "Nothing flagged" in err
    assert "Left out 2 models with no group: 'm0', 'm1'" in err


def test_dif_with_lineages(command, two_groups):
    responses, groups = two_groups(deltas=[4])
    save(responses, groups)
    groups.index.to_series().str[:3].rename("lineage").to_csv("lineages.csv")
    _, out, err = command("dif data.csv --groups groups.csv --lineages lineages.csv --format json")
    assert json.loads(out)[0]["robust_category"] == "C"
    assert "1 of them stay flagged" in err


def test_regimes_skips_a_model_that_lacks_a_domain(command, planted):
    responses = planted.responses
    table = responses.to_frame()
    table.iloc[0, :200] = None
    table.to_parquet("data.parquet")
    responses.domains.to_csv("domains.csv")
    status, out, err = command("regimes data.parquet --domains domains.csv --k 2 --format csv")
    found = pd.read_csv(io.StringIO(out), index_col="model")["regime"]
    assert status == 0
    assert found.isna().tolist() == [True] + [False] * 1199
    assert adjusted_rand_score(planted.regime[found.index[1:]], found[1:]) > 0.7
    assert "get no regime: 'simulated-1'" in err
    assert "More than chance" in err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dif data.csv --groups groups.csv --reference x", "There is no group 'x'"),
        ("dif data.csv --groups absent.csv", "absent.csv"),
        ("regimes data.csv", "add --domains"),
        ("regimes data.csv --domains domains.csv", "use the same ids"),
    ],
)
def test_bad_input_exits_with_one_message(command, two_groups, tmp_path, line, message):
    save(*two_groups(20, 5))
    (tmp_path / "domains.csv").write_text("item,domain\nother,x\n")
    status, out, err = command(line)
    assert (status, out, err.count("Error:")) == (2, "", 1)
    assert message in err


def test_an_item_that_only_one_group_solves_comes_first_and_is_named(command, two_groups):
    responses, groups = two_groups()
    table = responses.to_frame()
    table.loc[groups == "f", "q7"] = 0
    table.to_csv("data.csv")
    groups.to_csv("groups.csv")
    _, out, err = command("dif data.csv --groups groups.csv")
    assert out.splitlines()[2].startswith("q7 ")
    assert "yet significant: 'q7'" in err and "Nothing flagged" not in err


def test_a_cycle_in_purification_is_reported(command):
    case = Path(__file__).with_name("cycle")
    shutil.copytree(case, ".", dirs_exist_ok=True)
    _, out, err = command("dif answers.csv --groups groups.csv --format json")
    assert [row["item"] for row in json.loads(out) if row["unsettled"]] == ["q2"]
    assert "did not settle" in err and "depends on the pass: 'q2'" in err


@pytest.mark.parametrize("spread", [0, 1], ids=["noise", "one ability"])
def test_regimes_says_when_there_are_none(command, spread):
    rng = np.random.default_rng(0)
    domain = np.arange(120) % 4
    logits = spread * (0.5 + domain / 2) * (rng.normal(size=(400, 1)) - rng.normal(size=120))
    answers = pd.DataFrame(1 * (rng.logistic(size=logits.shape) < logits)).add_prefix("q")
    answers.add_prefix("m", axis=0).to_csv("data.csv", index_label="model")
    pd.DataFrame({"item": answers.columns, "domain": domain}).to_csv("domains.csv", index=False)
    status, out, err = command("regimes data.csv --domains domains.csv --format json")
    assert (status, {row["regime"] for row in json.loads(out)}) == (0, {1})
    assert "Found no regimes" in err and "Regime 2" not in err
    _, out, err = command("regimes data.csv --domains domains.csv --k 2 --format json")
    assert {row["regime"] for row in json.loads(out)} == {1, 2}
    assert "this cut is arbitrary" in err
