"""One cell of a table or log, as an id, a score or a chosen option."""

import functools
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from irtbench.errors import InputError
from irtbench.files import unshield

NOT_A_NUMBER = math.inf
# Names of rows and columns that sum up the others, and are no model or item.
SUMMARY = ("total", "totals", "grand_total", "sum", "mean", "average", "avg", "avg_score", "total_score")

_ABSENT = {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none", "nil", "missing"}
_ABSENT |= {"-", "--", "\u2013", "\u2014", ".", "?", "\\n"}
_RIGHT = {"true", "t", "yes", "y", "correct", "right", "pass", "passed", "wahr", "vrai", "verdadero", *"✓✔✅"}
_WRONG = {"false", "f", "no", "n", "incorrect", "wrong", "fail", "failed", "falsch", "faux", "falso", *"✗✘❌"}
_WORDS = dict.fromkeys(_ABSENT, math.nan) | dict.fromkeys(_RIGHT, 1.0) | dict.fromkeys(_WRONG, 0.0)
_NUMBER = re.compile(r"([+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:e[+-]?[0-9]+)?) ?(%?)")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:[,.' \u202f][0-9]{3})+")
_EXCEL_TEXT = re.compile(r'="(.*)"')
_CAMEL_ENDING = re.compile(r"(?<=[a-z])(?=I[dD]$|Name$)")
_WORD_BREAK = re.compile(r"[\s_.-]+")
_INVISIBLE = "\ufeff\u200b\u200e\u200f\x1a"


def label(cell: Any) -> str:
    """A cell as an id. Text stays text, so `007` is not `7`; a stored number 7.0 is `7`."""
    if isinstance(cell, str):
        return _text_label(cell)
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return "" if pd.isna(cell) is True else str(cell)


@functools.lru_cache(maxsize=2**16)
def _text_label(cell: str) -> str:
    text = unicodedata.normalize("NFC", cell.strip().strip(_INVISIBLE).strip().replace("\xa0", " "))
    text = text.encode(errors="backslashreplace").decode()  # JSON and file names can hold half a character.
    return kept[1] if (kept := _EXCEL_TEXT.fullmatch(text)) else unshield(text)


def header_key(cell: Any) -> str:
    """A column name without its case, spacing or punctuation style: `Item ID` is `item_id`."""
    return _WORD_BREAK.sub("_", _CAMEL_ENDING.sub("_", label(cell)).casefold()).strip("_#")


def loose_key(text: str) -> str:
    """What is left of a name without the slips of typing it: its case, its spacing and a final period."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def near_twins(names: Iterable[str]) -> tuple[str, str] | None:
    """Two names that are probably one name typed twice."""
    seen: dict[str, str] = {}
    for name in sorted(set(names)):
        if (twin := seen.setdefault(loose_key(name), name)) != name:
            return twin, name
    return None


def refuse_near_twins(names: Iterable[str], noun: str, where: str) -> None:
    if twins := near_twins(names):
        raise InputError(f"{where} has the {noun}s {twins[0]!r} and {twins[1]!r}. Spell them alike or apart.")


def is_summary(cell: Any) -> bool:
    """Whether a cell heads a row or column of totals."""
    return header_key(cell).rstrip(":") in SUMMARY


def number(cell: Any) -> float:
    """A cell as a number: NaN if it says "missing", NOT_A_NUMBER if it cannot be read."""
    if isinstance(cell, str):
        return _text_number(cell)
    if isinstance(cell, int | float | Decimal | np.number | np.bool_):
        try:
            return float(cell)
        except OverflowError:
            return NOT_A_NUMBER
    return math.nan if pd.isna(cell) is True else NOT_A_NUMBER


@functools.lru_cache(maxsize=2**16)
def _text_number(cell: str) -> float:
    text = unicodedata.normalize("NFKC", label(cell)).casefold().replace("\u2212", "-").lstrip("'")
    if parts := _NUMBER.fullmatch(text):
        return float(parts[1].replace(",", ".")) / (100 if parts[2] else 1)
    return _WORDS.get(text, NOT_A_NUMBER)


def whole_counts(*columns: Any) -> list[np.ndarray]:
    """Columns of whole numbers, which may have their thousands grouped.

    `2,000` is 2 where every count has three decimals, and nothing else shows that they are thousands.
    """
    coded = [pd.factorize(texts) for texts in columns]
    decimals = all(re.fullmatch(r"[0-9]+[.,]000|[^0-9]*", text) for _, texts in coded for text in texts)

    def count(text: str) -> float:
        return number(re.sub("[^0-9]", "", text) if _GROUPED.fullmatch(text) and not decimals else text)

    return [np.array([count(text) for text in texts], dtype=float)[codes] for codes, texts in coded]


def numbers(cells: Iterable[Any]) -> np.ndarray:
    return np.array([number(cell) for cell in cells], dtype=float)


def shown(cell: Any) -> str:
    """A cell, short enough for a message."""
    text = repr(cell) if type(cell) is str else str(cell)
    return text if len(text) <= 60 else f"{text[:57]}..."


def letter(position: int) -> str:
    """The name of an option: A for the first, and AA after Z."""
    return (letter(position // 26 - 1) if position >= 26 else "") + chr(ord("A") + position % 26)


def as_option(answer: Any, options: Sequence[str] | None) -> str | None:
    """An answer as text. An option's letter, its text or its position from 0 becomes the letter."""
    text = label(answer)
    if not text or not options:
        return text or None
    letters = [letter(k) for k in range(len(options))]
    if (bare := text.strip("().").upper()) in letters:
        return bare
    if text in options and isinstance(answer, str):
        return letters[options.index(text)]
    return {str(k): name for k, name in enumerate(letters)}.get(text, text)


def option_texts(options: Any) -> tuple[str, ...] | None:
    """Options as benchmarks store them: a list, `{"text": [...]}`, or a mapping from letters."""
    if isinstance(options, dict):
        options = options.get("text", options.get("choices", list(options.values())))
    return tuple(map(label, options)) or None if isinstance(options, list | tuple | np.ndarray) else None
