"""What the paper and notebook 10 say of flawed and needless items."""

from collections.abc import Iterator
from functools import partial

from study.datasets import title
from study.flaws.suspects import DIFFICULTY, GAIN, HELD_OUT
from study.ledger import Claim, limits, published, published_difference
from study.reporting import Tex, cell, macros, number, percent, require, sentences, share_cell, span
from study.workspace import Results


def claims(results: Results) -> Iterator[Claim]:
    audit = partial(Claim, study="validity", kind="audit")
    rates = results.estimates("flaws/rates", dataset="mmlu_redux")["estimate"]
    wording = "MMLU-Redux: some of MMLU is flawed (share)"
    yield audit(
        "flaws.mmlu", wording, rates["flawed"], published=published("redux.mmlu.flawed"), leading=True
    )
    wording = "MMLU-Redux: most of its virology is flawed (share)"
    yield audit("flaws.virology", wording, rates["virology"], published=published("redux.virology.flawed"))
    yield Claim(
        "flaws.smart",
        "SMART removes half the items on average (share of ARC-Challenge, by its first step alone)",
        *limits(results.estimates("flaws/smart_removed").loc["easy"]),
        study="subsets",
        data="substitute",
        published=published("smart.reduction"),
        null=0,
    )
    blind = results.estimates("flaws/blind", statistic="blind")
    most = blind["estimate"].idxmax()
    yield Claim(
        "flaws.vision",
        f"Up to 70% of a vision benchmark needs no image (largest share: {title(most)})",
        *limits(blind.loc[most]),
        study="validity",
        data="substitute",
        published=published("vision.blind_solvable"),
        null=results.estimates("flaws/blind")["estimate"][most, "lucky"],
        leading=True,
    )
    for name, row in results.estimates("flaws/rankings", removed="blind", statistic="gain").iterrows():
        wording = f"{title(name)}: Kendall's tau without its blind items, less that without random ones"
        yield Claim(f"flaws.vision.ranking.{name}", wording, *limits(row), null=0)
    yield Claim(
        "flaws.ifbench",
        "IFBench: a model falls from its IFEval score (no runs)",
        study="validity",
        data="substitute",
        published=published_difference("ifbench.ifeval", "ifbench.ifbench"),
    )
    detection = results.estimates("flaws/detection")
    for claim_id, dataset, printed in (
        ("flaws.precision.mmlu", "mmlu_redux", "MMLU-Redux"),
        ("flaws.precision.gsm8k", "gsm8k", "GSM8K"),
    ):
        wording = f"{printed}: verified flaws among the top 50 suspects, by a rule fixed on the other set"
        yield Claim(claim_id, wording, *limits(detection.loc[dataset, HELD_OUT, "precision"]))


@macros
def suspects(results: Results) -> dict[str, Tex]:
    detection = results.estimates("flaws/detection")
    mmlu, gsm8k = detection.loc["mmlu_redux"], detection.loc["gsm8k"]
    gains = detection.xs(GAIN, level="rule")["estimate"]
    require((gains > 0).all(), "suspicion is ahead of difficulty on every measure")
    require(mmlu.loc[(GAIN, "auc_flawed"), "low"] < 0, "its gain in AUC is too small to establish")
    return {
        "flaws.mmlu.precision": share_cell(mmlu.loc[HELD_OUT, "precision"]),
        "flaws.gsm8k.precision": share_cell(gsm8k.loc[HELD_OUT, "precision"]),
        "flaws.mmlu.auc.difficulty": cell(mmlu.loc[DIFFICULTY, "auc_flawed"]),
        "flaws.mmlu.auc": cell(mmlu.loc[HELD_OUT, "auc_flawed"]),
    }


@macros
def removals(results: Results) -> dict[str, Tex]:
    rankings = results.estimates("flaws/rankings")["estimate"]
    top = results.read("flaws/saturation", "dataset").loc["swebench_verified"]
    require(rankings["arc", "SMART", "gain"] < 0, "SMART keeps the ranking less well than random removal")
    return {
        "flaws.smart.removed": percent(results.estimates("flaws/smart_removed").loc["easy", "estimate"]),
        "flaws.smart.tau": number(rankings["arc", "SMART", "tau"], 2),
        "flaws.smart.tau.random": number(rankings["arc", "SMART", "random"], 2),
        "flaws.swebench.top": number(top["models"]),
        "flaws.swebench.separating": number(top["separating"]),
    }


@macros
def blind_items(results: Results) -> dict[str, Tex]:
    blind, excess = (results.estimates("flaws/blind", statistic=name) for name in ("blind", "excess"))
    shares = results.estimates("flaws/blind")["estimate"].unstack()
    without = results.estimates("flaws/rankings", removed="blind")["estimate"].unstack()
    moves = results.read("flaws/blind_moves", "dataset")
    require(
        (blind["high"] < published("vision.blind_solvable").value).all(), "no benchmark reaches 70% blind"
    )
    require((excess["low"] > 0).all(), "each benchmark has more blind items than luck gives")
    return {
        "flaws.vision.models": span(moves["models"], number),
        "flaws.vision.mmmu": share_cell(blind.loc["mmmu"]),
        "flaws.vision.mathvista": share_cell(blind.loc["mathvista"]),
        "flaws.vision.seedbench": share_cell(blind.loc["seedbench"]),
        "flaws.vision.excess": span(shares["excess"]),
        "flaws.vision.any": span(shares["any"]),
        "flaws.vision.any.lucky": span(shares["any_by_luck"]),
        "flaws.vision.published": percent(published("vision.blind_solvable").value),
        "flaws.vision.tau": span(without["tau"], number, 2),
        "flaws.vision.tau.random": span(without["random"], number, 2),
        "flaws.vision.largest_move": number(moves["largest_move"].max()),
    }


def findings(results: Results) -> str:
    points = [
        "**Blind items** are <flaws.vision.mmmu> of MMMU, <flaws.vision.mathvista> of MathVista and "
        "<flaws.vision.seedbench> of SEED-Bench. Beyond luck they are <flaws.vision.excess>, against the "
        "<flaws.vision.published> reported for other benchmarks. At least one model solves "
        "<flaws.vision.any> of the items without the image, but also <flaws.vision.any.lucky> without the "
        "question.",
        "**Without them**, Kendall's tau with the whole ranking is <flaws.vision.tau>, against "
        "<flaws.vision.tau.random> without as many random items. The largest move is "
        "<flaws.vision.largest_move> places among <flaws.vision.models> models.",
        "**Suspects.** Of the top 50, <flaws.mmlu.precision> are verified flaws on MMLU and "
        "<flaws.gsm8k.precision> on GSM8K. Further down MMLU's list, suspicion has an AUC of "
        "<flaws.mmlu.auc>, and difficulty alone <flaws.mmlu.auc.difficulty>.",
        "**Easy items.** SMART's first step removes <flaws.smart.removed> of ARC, and leaves a tau of "
        "<flaws.smart.tau> where random removal leaves <flaws.smart.tau.random>. On SWE-bench Verified, "
        "only <flaws.swebench.separating> tasks separate the top <flaws.swebench.top> agents.",
    ]
    headline = "Answers point to the plainest flaws, and miss many others"
    return sentences(results, [blind_items, suspects, removals], points, headline)
