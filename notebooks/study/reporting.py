"""What a `report.py` is made of: numbers and tables for the paper, findings for notebooks, and guards."""

import math
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from study.datasets import title
from study.workspace import Results

_SPECIAL = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    **{character: "\\" + character for character in "&%$#_{}"},
}
_PLAIN = {r"\ensuremath{-}": "−", "{,}": ",", r"\%": "%", r"\,": " ", r"\$": "USD ", "--": "–", "~": " "}


@dataclass(frozen=True)
class Tex:
    """Text that is already LaTeX. Anything else is escaped.

    It is no subclass of `str`, since pandas would store that as plain text, to be escaped again.
    """

    source: str

    def __str__(self) -> str:
        return self.source


Text = Tex | str


Macros = Callable[[Results], dict[str, Tex]]
Table = Callable[[Results], Tex]
# The marked functions, which `publish` collects once it has imported every report.
MARKED: dict[str, list[Callable[[Results], Any]]] = {"macros": [], "table": []}


def macros(function: Macros) -> Macros:
    r"""Mark a function that returns numbers by name. The paper prints one with `\result{name}`."""
    MARKED["macros"].append(function)
    return function


def table(function: Table) -> Table:
    r"""Mark a function that returns a `tabular`. The paper prints it with `\generated{function_name}`."""
    MARKED["table"].append(function)
    return function


class FindingChanged(UserWarning):
    """A result no longer supports a sentence of the paper. Building the paper makes this an error."""


def require(holds: bool, sentence: str) -> None:
    """Guard the direction that `sentence` states."""
    if not holds:
        warnings.warn(
            f"The results no longer support the statement: {sentence}", FindingChanged, stacklevel=2
        )


def escape(text: object) -> Tex:
    return text if isinstance(text, Tex) else Tex("".join(_SPECIAL.get(c, c) for c in str(text)))


def number(value: float, digits: int = 0, *, signed: bool = False) -> Tex:
    """`1,234.5` with a true minus sign, in text or in math. A missing value is a dash."""
    if math.isnan(value):
        return Tex("--")
    text = f"{value:{'+' if signed else ''}z,.{digits}f}"
    return Tex(text.replace(",", "{,}").replace("-", r"\ensuremath{-}"))


def percent(share: float, digits: int = 0) -> Tex:
    return Tex(rf"{number(100 * share, digits)}\%")


def span(values: pd.Series, write: Callable[[float, int], Tex] = percent, digits: int = 0) -> Tex:
    """`28% to 56%`: the least and the greatest, or one figure if they print alike."""
    least, greatest = write(values.min(), digits), write(values.max(), digits)
    return least if least == greatest else Tex(f"{least} to {greatest}")


def interval(estimate: float, low: float, high: float, digits: int = 2, unit: str = "") -> Tex:
    """`0.52 [0.48, 0.57]`."""
    middle, lower, upper = (number(value, digits) for value in (estimate, low, high))
    return Tex(f"{middle}{unit} [{lower},\\,{upper}]")


def cell(row: pd.Series, digits: int = 2) -> Tex:
    """The `interval` of a row with `estimate`, `low` and `high`."""
    return interval(row["estimate"], row["low"], row["high"], digits)


def share_cell(row: pd.Series, digits: int = 0) -> Tex:
    """The same for a share: `52% [48, 57]`."""
    return interval(100 * row["estimate"], 100 * row["low"], 100 * row["high"], digits, r"\%")


def cells(rows: pd.DataFrame, digits: int = 2, write: Callable[[pd.Series, int], Tex] = cell) -> pd.Series:
    """The cell of each row."""
    return pd.Series([write(row, digits) for _, row in rows.iterrows()], rows.index, dtype=object)


def tabular(texts: pd.DataFrame, align: str | None = None) -> Tex:
    """A booktabs table of ready-formatted cells, without the index. Columns may have two levels."""
    body = texts.map(lambda text: str(escape(text)))
    # A leading bracket or star would be read as an argument of the line break before it.
    body.isetitem(0, body.iloc[:, 0].str.replace(r"^(?=[\[*])", "{}", regex=True))
    body = body.rename(columns=lambda heading: str(escape(heading)))
    columns = align or "l" + "r" * (texts.shape[1] - 1)
    style = body.style.hide(axis="index")
    return Tex(style.to_latex(column_format=f"@{{}}{columns}@{{}}", hrules=True, multicol_align="c"))


def benchmark_table(rows: Mapping[str, pd.Series], names: Sequence[str]) -> Tex:
    """`rows` holds ready-formatted cells by label, each indexed by benchmark. A missing one is a dash."""
    lines = [[label, *row.reindex(names, fill_value="--")] for label, row in rows.items()]
    return tabular(pd.DataFrame(lines, columns=["", *map(title, names)]))


def markdown_table(cells: pd.DataFrame) -> str:
    """A table of ready-formatted cells, without the index."""
    rows = [cells.columns, ["---"] * cells.shape[1], *cells.to_numpy()]
    return "\n".join(
        "| " + " | ".join(re.sub(r"([|<*_\\])", r"\\\1", str(cell)) for cell in row) + " |" for row in rows
    )


def sentences(results: Results, functions: Iterable[Macros], points: list[str], headline: str = "") -> str:
    """A notebook's findings as a list, with each `<name>` filled from the macros of `functions`.

    Their guards and the `headline` speak of the real results, so they are silent on simulated ones.
    """
    with warnings.catch_warnings(action="ignore" if results.simulated else "always", category=FindingChanged):
        values = {name: text for function in functions for name, text in function(results).items()}
    text = "\n".join(f"- {filled(point, values)}" for point in points)
    if results.simulated:
        return f"**The data are simulated.**\n\n{text}"
    return f"### {filled(headline, values)}\n\n{text}" if headline else text


def filled(template: str, values: Mapping[str, Tex]) -> str:
    """The template with each `<macro.name>` replaced by that macro, as plain text."""

    def plain(match: re.Match[str]) -> str:
        text = str(values[match[1]])
        for latex, character in _PLAIN.items():
            text = text.replace(latex, character)
        return text

    return re.sub(r"<(\w+\.[\w.]+)>", plain, template)
