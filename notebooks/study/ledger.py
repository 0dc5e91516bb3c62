"""The replication ledger: published figures, our claims beside them, and the rule for verdicts.

Other studies' figures stand in published.csv, and nowhere else.
"""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from pathlib import Path

import pandas as pd

from study.reporting import Tex, Text, escape, interval, macros, number, table, tabular
from study.workspace import Results

# Whose claim it is, with the heading under which the ledger prints it.
STUDIES = {
    "atlas": "Adaptive testing (ATLAS)",
    "subsets": "Other short tests",
    "drift": "Parameter drift (Xu)",
    "dif": "Regimes and DIF (Liu)",
    "validity": "Validity of benchmarks",
    "new": "New results",
}
REPLICATED = ("atlas", "drift", "dif")
DATA = ("same", "substitute", "simulated")
KINDS = ("audit", "replication", "extension")
COLUMNS = ["study", "claim", "data", "published", "ours", "low", "high", "verdict", "notebook"]
_MARKS = ["borderline", "kind", "leading", "checked", "widened"]
# A rerun on another processor may move an interval by this share of its width.
_RERUN_SHIFT = 0.1
# An extension bears a claim out when its interval reaches this share of the published effect.
_SUBSTANTIAL = 0.5
_MISSES = ("not reproduced", "does not hold")


@dataclass(frozen=True)
class Published:
    """A published figure. `tolerance` allows for its rounding, or is a margin fixed beforehand.

    It is `checked` if we saw it in its source's own text or output, and not only in another's account of it.
    """

    value: float
    tolerance: float = 0.0
    checked: bool = True


def published(figure_id: str) -> Published:
    """The row of published.csv with this id."""
    figures = _figures()
    if figure_id not in figures:
        raise KeyError(f"study/published.csv has no figure {figure_id!r}.")
    return figures[figure_id]


def published_ratio(above_id: str, below_id: str) -> Published:
    """The ratio of two published figures. To first order, their relative tolerances add."""
    above, below = published(above_id), published(below_id)
    ratio = above.value / below.value
    tolerance = ratio * (above.tolerance / above.value + below.tolerance / below.value)
    return Published(round(ratio, 3), tolerance, above.checked and below.checked)


def published_difference(first_id: str, second_id: str) -> Published:
    """One published figure less another. Their tolerances add."""
    first, second = published(first_id), published(second_id)
    tolerance = first.tolerance + second.tolerance
    return Published(round(first.value - second.value, 3), tolerance, first.checked and second.checked)


def published_range(low_id: str, high_id: str) -> Published:
    """A published range, as its midpoint with half its width as the tolerance."""
    low, high = published(low_id), published(high_id)
    return Published((low.value + high.value) / 2, (high.value - low.value) / 2, low.checked and high.checked)


def unchecked_ids() -> pd.Series:
    """The figures that were not checked against their source's own text."""
    return pd.Series([figure_id for figure_id, figure in _figures().items() if not figure.checked])


@cache
def _figures() -> dict[str, Published]:
    table = pd.read_csv(Path(__file__).with_name("published.csv"))
    return {
        row.id: Published(row.value, row.tolerance, "not checked" not in row.place)
        for row in table.itertuples()
    }


@dataclass(frozen=True)
class Claim:
    """Our figure with its 95% interval, beside the `published` one if there is one.

    Code finds a claim by its `id`, so that its wording, `claim`, can change.
    `study` says whose claim it is, and `data` whether ours are the same as theirs.
    `null` is the value at which the claim would be false or empty, such as 0 for a gap or 1 for a ratio.
    `kind` is an audit of a study's released output, a replication on its data, or an extension to other
    data. Unless it is given, `data` decides between the last two.
    A `leading` claim is one that its source leads with, and the paper prints it.
    A `widened` upper limit allows for a lack of power, and is not that of a 95% interval.
    A claim without `ours` could not be tested, and its wording says why.
    """

    id: str
    claim: str
    ours: float = math.nan
    low: float = math.nan
    high: float = math.nan
    _: KW_ONLY
    study: str = "new"
    data: str = "same"
    published: Published | None = None
    null: float = math.nan
    kind: str = ""
    leading: bool = False
    widened: bool = False

    def __post_init__(self) -> None:
        if not self.kind:
            is_replication = self.data == "same" and self.study != "new"
            object.__setattr__(self, "kind", "replication" if is_replication else "extension")
        if self.study not in STUDIES or self.data not in DATA or self.kind not in KINDS:
            raise ValueError(f"A claim needs one each of {tuple(STUDIES)}, {DATA} and {KINDS}.")

    @property
    def verdict(self) -> str:
        """On a study's own data its digits are judged, and on other data its claim.

        An exact recomputation has no interval, and our figure stands for it.
        """
        if math.isnan(self.ours):
            return "not testable"
        if self.published is None and (self.study == "new" or math.isnan(self.null)):
            return "new"
        low = self.ours if math.isnan(self.low) else self.low
        high = self.ours if math.isnan(self.high) else self.high
        if self.published is None:
            return _judge_direction(low, high, self.null)
        if self.kind != "extension":
            return _judge_digits(low, high, self.published, self.null)
        if math.isnan(self.null) or self.null == self.published.value:
            return _judge_equivalence(low, high, self.published)
        return _judge_effect(low, high, self.published, self.null)

    @property
    def borderline(self) -> bool:
        """Whether the verdict would change if our interval lay a tenth of its width higher or lower."""
        shift = _RERUN_SHIFT * (self.high - self.low)
        moved = (replace(self, low=self.low + step, high=self.high + step) for step in (-shift, shift))
        return any(claim.verdict != self.verdict for claim in moved)


def _judge_digits(low: float, high: float, theirs: Published, null: float) -> str:
    if low - theirs.tolerance <= theirs.value <= high + theirs.tolerance:
        return "inconclusive" if low < null < high and null != theirs.value else "reproduced"
    if min(theirs.value, low) > null or max(theirs.value, high) < null:
        return "same direction"
    return "not reproduced"


def _judge_effect(low: float, high: float, theirs: Published, null: float) -> str:
    """A claim that something differs from `null`. Our limits are taken as shares of the published effect."""
    least, most = sorted((limit - null) / (theirs.value - null) for limit in (low, high))
    if least > 0:
        return "holds" if most >= _SUBSTANTIAL else "weaker"
    return "inconclusive" if most >= _SUBSTANTIAL else "does not hold"


def _judge_direction(low: float, high: float, null: float) -> str:
    """A claim that something exceeds `null`, for which we have no published size."""
    if low > null:
        return "holds"
    return "inconclusive" if high > null else "does not hold"


def _judge_equivalence(low: float, high: float, theirs: Published) -> str:
    """A claim that something is about the published value, to within its tolerance."""
    floor, ceiling = theirs.value - theirs.tolerance, theirs.value + theirs.tolerance
    if floor <= low and high <= ceiling:
        return "holds"
    return "does not hold" if high < floor or low > ceiling else "inconclusive"


def limits(row: pd.Series, name: str | None = None) -> tuple[float, float, float]:
    """A row's `estimate`, `low` and `high`, or its `name`, `name_low` and `name_high`."""
    if name is None:
        return row["estimate"], row["low"], row["high"]
    return row[name], row[f"{name}_low"], row[f"{name}_high"]


def write_claims(results: Results, notebook: str, claims: Iterable[Claim]) -> pd.DataFrame:
    """Save one notebook's rows. On simulated data every row says so."""
    rows = []
    for claim in claims:
        figure = claim.published or Published(math.nan)
        added = {"published": figure.value, "tolerance": figure.tolerance, "verdict": claim.verdict}
        marks = {"borderline": claim.borderline, "checked": figure.checked}
        rows.append(vars(claim) | added | marks | {"notebook": notebook})
    saved = pd.DataFrame(rows, columns=["id", *COLUMNS, "tolerance", "null", *_MARKS])
    if saved["id"].duplicated().any():
        raise ValueError(f"Claim ids repeat: {', '.join(saved.loc[saved['id'].duplicated(), 'id'])}.")
    if results.simulated:
        saved["data"] = "simulated"
    return results.write(f"ledger/{notebook}", saved)[["claim", "kind", *COLUMNS[3:-1]]]


def read_claims(results: Results) -> pd.DataFrame:
    """Every notebook's rows by id, in the order of `STUDIES`."""
    parts = [pd.read_csv(path) for path in sorted(results.folder.glob("ledger/*.csv"))]
    joined = pd.concat([part for part in parts if len(part)])
    ordered = joined.sort_values("study", key=lambda study: study.map(list(STUDIES).index), kind="stable")
    return ordered.set_index("id")


def join_claims(results: Results) -> pd.DataFrame:
    """Write `replication.csv`."""
    return results.write("replication", read_claims(results)[[*COLUMNS, *_MARKS]].reset_index(drop=True))


# What the paper prints


@macros
def ledger_size(results: Results) -> dict[str, Tex]:
    compared = read_claims(results).dropna(subset=["published", "ours"])
    unchecked = unchecked_ids()
    return {
        "replication.claims": number(len(compared)),
        "replication.inconclusive": number((compared["verdict"] == "inconclusive").sum()),
        "replication.unchecked": number(len(unchecked)),
        "replication.unchecked.atlas": number(unchecked.str.startswith("atlas.").sum()),
    }


@table
def replication_ledger(results: Results) -> Tex:
    claims = read_claims(results)
    return _leading(claims[claims["study"].isin(REPLICATED)])


@table
def other_ledger(results: Results) -> Tex:
    claims = read_claims(results)
    return _leading(claims[~claims["study"].isin(REPLICATED)])


def _leading(claims: pd.DataFrame) -> Tex:
    rows: list[list[Text]] = []
    for study, own in claims.query("leading").groupby("study", sort=False):
        rows.append([Tex(rf"\rule{{0pt}}{{2.6ex}}\emph{{{escape(STUDIES[study])}}}"), "", "", "", ""])
        rows.extend(_row(claim) for _, claim in own.iterrows())
    ledger = pd.DataFrame(rows, columns=["Claim (quantity)", "Kind", "Published", "Ours", "Verdict"])
    return tabular(ledger, r">{\raggedright\hangindent=1em}p{3.24in}lrrl")


def _row(claim: pd.Series) -> list[Text]:
    digits = _digits(claim)
    ours = number(claim["ours"], digits)
    if not math.isnan(claim["low"]):
        ours = interval(claim["ours"], claim["low"], claim["high"], digits)
    if claim["widened"]:
        ours = Tex(rf"{ours}\rlap{{$^\ddagger$}}")
    if not claim["checked"]:  # a verdict against a figure that we have not seen would be unfair to its source
        theirs = Tex(rf"{number(claim['published'], digits)}\rlap{{$^\dagger$}}")
        return [claim["claim"], claim["kind"], theirs, ours, "no verdict"]
    verdict = claim["verdict"] + ("*" if claim["borderline"] else "")
    shown = Tex(rf"\textbf{{{verdict}}}") if claim["verdict"] in _MISSES else verdict
    return [claim["claim"], claim["kind"], number(claim["published"], digits), ours, shown]


def _digits(claim: pd.Series) -> int:
    """The decimals that the row's largest figure calls for. An exact count has none."""
    if math.isnan(claim["low"]) and float(claim["ours"]).is_integer():
        return 0
    size = claim[["published", "ours", "low", "high"]].astype(float).abs().max()
    return sum(size < edge for edge in (20, 2, 0.1))
