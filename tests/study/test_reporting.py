import pandas as pd
import pytest

from study.decisions.replays import successive_halving
from study.ledger import Claim, Published, published_ratio, replication_ledger, write_claims
from study.reporting import Tex, interval, tabular
from study.workspace import Results


@pytest.mark.parametrize(
    ("figures", "verdict"),
    [
        ({"published": Published(0.5), "ours": 0.45, "low": 0.4, "high": 0.55}, "reproduced"),
        ({"published": Published(0.5, 0.005), "ours": 0.496}, "reproduced"),
        ({"published": Published(0.5), "ours": 0.2, "low": 0.1, "high": 0.3, "null": 0}, "same direction"),
        ({"published": Published(0.5), "ours": 0.1, "low": -0.1, "high": 0.3, "null": 0}, "not reproduced"),
        ({"published": Published(0.5), "ours": 0.2, "low": 0.1, "high": 0.3}, "not reproduced"),
        ({"published": Published(0.5), "ours": 0.2, "low": -0.2, "high": 0.6, "null": 0}, "inconclusive"),
        ({"published": Published(0), "ours": 0.1, "low": -0.1, "high": 0.3, "null": 0}, "reproduced"),
        ({"published": Published(0.5)}, "not testable"),
        ({"ours": 0.5}, "new"),
        ({"ours": 0.2, "low": 0.1, "high": 0.3, "null": 0}, "holds"),
        ({"ours": 0.1, "low": -0.1, "high": 0.3, "null": 0}, "inconclusive"),
        ({"ours": -0.2, "low": -0.3, "high": -0.1, "null": 0}, "does not hold"),
    ],
)
def test_the_rule_decides_the_verdict(figures, verdict):
    assert Claim("atlas.example", "a claim", study="atlas", **figures).verdict == verdict


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.3, 0.4, "holds"),
        (0.9, 1.2, "holds"),
        (0.01, 0.05, "weaker"),
        (-0.1, 0.4, "inconclusive"),
        (-0.1, 0.1, "does not hold"),
        (-0.9, -0.6, "does not hold"),
    ],
)
def test_an_extension_is_judged_on_the_claim(low, high, verdict, sign):
    low, high = sorted([1 + sign * low, 1 + sign * high])
    theirs = Published(1 + sign * 0.5)
    claim = Claim(
        "atlas.example", "a ratio", low, low, high, study="atlas", data="substitute", published=theirs, null=1
    )
    assert (claim.kind, claim.verdict) == ("extension", verdict)


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [(-0.01, 0.01, "holds"), (-0.2, 0.2, "inconclusive"), (0.03, 0.04, "does not hold")],
)
def test_a_wide_interval_does_not_bear_out_a_claim_of_no_effect(low, high, verdict):
    claim = Claim(
        "dif.example", "no gap", low, low, high, study="dif", data="substitute", published=Published(0, 0.02)
    )
    assert claim.verdict == verdict


@pytest.mark.parametrize(
    ("low", "high", "borderline"),
    [(0.4, 0.6, False), (0.4, 0.505, True), (0.4, 0.495, True), (0.2, 0.3, False), (0.01, 0.3, True)],
)
def test_a_verdict_that_a_small_shift_would_change_is_borderline(low, high, borderline):
    claim = Claim("atlas.example", "a claim", low, low, high, study="atlas", published=Published(0.5), null=0)
    assert claim.borderline == borderline


def test_the_paper_withholds_a_verdict_on_a_figure_derived_from_an_unchecked_one(tmp_path):
    results = Results(tmp_path)
    results.write("collection/provenance", pd.DataFrame({"simulated": [False]}))
    figures = {
        "seen": published_ratio("atlas.arc.n_items", "atlas.gsm8k.n_items"),
        "unseen": published_ratio("atlas.arc.ability_error", "atlas.arc.random_ability_error"),
    }
    claims = [Claim(n, n, 9.5, 9, 10, study="atlas", published=f, leading=True) for n, f in figures.items()]
    write_claims(results, "04", claims)
    seen, unseen = (row for row in str(replication_ledger(results)).splitlines() if "seen" in row)
    assert "not reproduced" in seen
    assert "no verdict" in unseen
    assert "reproduced" not in unseen


def test_successive_halving_drops_a_model_that_starts_badly_unless_the_budget_is_large():
    answers = pd.DataFrame([[1] * 4 + [0] * 16] * 3 + [[0] * 4 + [1] * 16], list("abcd"))
    assert successive_halving(answers, budget=32) == "a"
    assert successive_halving(answers, budget=160) == "d"


def test_text_stays_text_in_a_table():
    cells = pd.DataFrame([[r"[a]_b & \input{x}", Tex("$x$")]], columns=["50%", "y"])
    assert r"{}[a]\_b \& \textbackslash{}input\{x\} & $x$ \\" in str(tabular(cells))
    assert r"50\% & y" in str(tabular(cells))


def test_an_interval_has_true_minus_signs_and_no_negative_zero():
    assert str(interval(-0.001, -0.25, 1200)) == r"0.00 [\ensuremath{-}0.25,\,1{,}200.00]"
