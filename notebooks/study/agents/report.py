"""What the paper and notebook 09 say of scaffolds, repeats and agent leaderboards."""

from collections.abc import Iterator

from study.datasets import title
from study.ledger import Claim, limits, published
from study.reporting import Tex, cell, macros, number, require, sentences, share_cell
from study.workspace import Results


def claims(results: Results) -> Iterator[Claim]:
    swing = results.estimates("agents/swing_summary")
    yield Claim(
        "agents.swing.largest",
        "Epoch: scaffolds move scores (top swing, Terminal-Bench)",
        *limits(swing.loc["observed", "largest"]),
        study="validity",
        data="substitute",
        published=published("epoch.swebench.scaffold_swing"),
        null=swing.loc[("reruns", "largest"), "estimate"],
    )
    yield Claim(
        "agents.scaffold.share",
        "Terminal-Bench: the scaffold's share of the variance of ability",
        *limits(results.estimates("agents/split").loc["ability", "share", "scaffold"]),
    )
    yield Claim(
        "agents.held_out.ratio",
        "Terminal-Bench: error in a held-out pairing's ability, LLM and scaffold over LLM alone",
        *limits(results.estimates("agents/held_out").loc["ability", "llm", "ratio"]),
        null=1,
    )
    halves = results.estimates("agents/halves", weights="dispersion")
    for name, row in halves.iterrows():
        wording = (
            f"{title(name)}: SD of z between abilities from two halves of the items (1 if errors are right)"
        )
        yield Claim(f"agents.halves.{name}", wording, *limits(row))


@macros
def swings(results: Results) -> dict[str, Tex]:
    swing = 100 * results.estimates("agents/swing_summary")
    require(
        swing.loc[("observed", "median"), "low"] > swing.loc[("reruns", "median"), "high"],
        "scaffolds move accuracy more than reruns do",
    )
    return {
        "agents.swing.median": cell(swing.loc["observed", "median"], 1),
        "agents.swing.reruns": number(swing.loc[("reruns", "median"), "estimate"], 1),
    }


@macros
def split(results: Results) -> dict[str, Tex]:
    share = results.estimates("agents/split").loc["ability", "share"]
    ratio = results.estimates("agents/held_out").loc["ability", "llm", "ratio"]
    require(share.loc["llm", "low"] > 0.5, "the LLM accounts for most of the variance of ability")
    require(
        ratio["estimate"] < 1 < ratio["high"],
        "the scaffold's part gives a gain on held-out pairings that is too small to establish",
    )
    return {
        "agents.share.llm": share_cell(share.loc["llm"]),
        "agents.share.scaffold": share_cell(share.loc["scaffold"]),
        "agents.held_out.ratio": cell(ratio),
    }


@macros
def neighbours(results: Results) -> dict[str, Tex]:
    counts = results.read("agents/neighbours", "dataset")
    swebench = counts.loc["swebench_verified"]
    require(counts["differing_holm"].sum() == 0, "no neighbours differ after Holm's correction")
    return {
        "agents.swebench.differing": Tex(
            f"{number(swebench['differing'])} of {number(swebench['neighbours'])}"
        ),
    }


@macros
def trials(results: Results) -> dict[str, Tex]:
    halves = results.estimates("agents/halves")["estimate"]
    require(
        halves.xs("dispersion", level="weights").between(0.8, 1.25).all(),
        "abilities from two halves of the items agree within their errors",
    )
    return {
        "agents.halves.terminal": number(halves["terminal_bench", "dispersion"], 2),
        "agents.halves.math": number(halves["math500", "dispersion"], 2),
        "agents.halves.math.independent": number(halves["math500", "trials"]),
    }


def findings(results: Results) -> str:
    points = [
        "**Scaffolds matter.** The median LLM swings by <agents.swing.median> points between them, where "
        "reruns alone would give <agents.swing.reruns>.",
        "**The split.** The LLM accounts for <agents.share.llm> of the variance of ability, and the "
        "scaffold for <agents.share.scaffold>. On held-out pairings the split has <agents.held_out.ratio> "
        "times the error of the LLM alone.",
        "**Neighbours.** On SWE-bench Verified, <agents.swebench.differing> pairs of neighbours differ at "
        "the 5% level, before any correction for their number.",
        "**Trials.** With the dispersion, the SD of z is <agents.halves.terminal> on Terminal-Bench and "
        "<agents.halves.math> on MATH500. Counting trials as independent would make the latter "
        "<agents.halves.math.independent>.",
    ]
    headline = "A scaffold moves an agent's score, but the LLM mostly sets it"
    return sentences(results, [swings, split, neighbours, trials], points, headline)
