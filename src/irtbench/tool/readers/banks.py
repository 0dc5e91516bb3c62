"""Opens any bank: one of ours, or the parameter file of R's mirt, catR or py-irt."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from irtbench.bank.bank import MODELS, Bank
from irtbench.bank.files import bank_folder, shipped_banks
from irtbench.errors import InputError, name_some, warn
from irtbench.responses import as_list
from irtbench.tool.readers.cells import numbers
from irtbench.tool.readers.files import File, load_json
from irtbench.tool.readers.tables import columns
from irtbench.tool.readers.tables.sheets import Column, open_sheet

_SLOPE = ("a1", "a", "disc", "discrimination", "dscrmn", "slope", "alpha")
_DIFFICULTY = ("b", "diff", "difficulty", "dffclt", "xsi", "location")
_FLOOR = ("g", "c", "guessing", "gussng", "guess")
# Columns beside a Rasch difficulty that cannot be a slope under another name.
_NO_SLOPE = re.compile(r"(^|_)(se|sd|std|stderr|error|n|count|infit|outfit|accuracy|domain|unnamed:)(_|$)")
_IDS = (*columns.ITEM, *columns.ITEM_TEXT, "id", "name", "x")


def load_bank(source: str | Path) -> Bank:
    """Open a saved bank by its folder, a shipped one by its name, or a mirt or py-irt parameter file."""
    if folder := bank_folder(source):
        return Bank.load(folder)
    if not (path := Path(source)).is_file():
        raise InputError(
            f"There is no bank {str(source)!r}. Name a shipped bank ({', '.join(shipped_banks())}), "
            "a folder written by `irtbench fit`, or a parameter file."
        )
    items, abilities = _from_py_irt(path) if File(path).is_json else (_from_table(path), None)
    if len(lower := items.index[(items.pop("u") - 1).abs().to_numpy() > 1e-9]):
        raise InputError(f"{path} is a 4PL: {name_some(lower)} has an upper asymptote below 1. Fit a 3PL.")
    flat = items["a"] == 0
    excluded = pd.DataFrame({"reason": "zero slope"}, index=items.index[flat])
    if flat.any():
        warn(f"{path}: left out for having a slope of 0: {name_some(excluded.index)}.")
    items = items[~flat]
    model = "3pl" if (items["c"] != 0).any() else "2pl" if items["a"].nunique() > 1 else "1pl"
    try:
        return Bank(items=items, model=model, excluded=excluded, abilities=abilities, name=path.stem)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _from_table(path: Path) -> pd.DataFrame:
    sheet = open_sheet(path, {*_SLOPE, *_DIFFICULTY, *_FLOOR, *_IDS[:-1], "d", "u"})
    slope, difficulty, floor = (sheet.find(names) for names in (_SLOPE, _DIFFICULTY, _FLOOR))
    # `d` is mirt's intercept, but catR's upper asymptote when there is a `b`.
    intercept = sheet.find(["d"]) if not difficulty else None
    ceiling = sheet.find(["u", "d"], besides=[intercept])
    if sheet.find(["a2", "d1", "d2", "b1", "b2"]):
        raise InputError(f"{path} has several dimensions or categories per item. Fit one of each.")
    if not difficulty and not (slope and intercept):
        raise InputError(
            f"{path} is not a table of item parameters: it needs the columns a1 and d (mirt), "
            f"a and b, or b alone (Rasch), and has {name_some(sheet.header, 8)}."
        )
    if not (key := sheet.find((*_IDS, "", "unnamed:_0"))):
        raise InputError(f"{path} does not name its items. Add a column headed 'item'.")
    others = [column for column in sheet.columns if column not in (key, difficulty, floor, ceiling)]
    unread = [column.name for column in others if column.name and not _NO_SLOPE.search(column.key)]
    if not slope and unread:
        warn(f"{path} was read as a Rasch model. If one of {name_some(unread)} is the slope, name it a.")
    ids = sheet.item_ids(key, skip_totals=True)

    def parameter(column: Column | None, default: float) -> np.ndarray:
        return sheet.numbers(column) if column else np.full(len(ids), default)

    a, c, u = parameter(slope, 1.0), parameter(floor, 0.0), parameter(ceiling, 1.0)
    if (c < 0).any() or (u > 1).any():
        raise InputError(f"{path} has asymptotes outside 0 to 1, as mirt's logits are. Omit printSE = TRUE.")
    with np.errstate(divide="ignore", invalid="ignore"):
        b = parameter(difficulty, 0.0) - parameter(intercept, 0.0) / a
    return pd.DataFrame({"a": a, "b": b, "c": c, "u": u}, pd.Index(ids, object, name="item"))


def _from_py_irt(path: Path) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    record = load_json(path)
    if not record.has("diff", "item_ids", "irt_model"):
        raise InputError(f"{path} is not py-irt's parameters.json: it needs diff, item_ids and irt_model.")
    model = record.text("irt_model").lower()
    if model not in (*MODELS, "4pl"):
        raise InputError(f"{path} holds py-irt's {model!r} model. Fit its 1pl, 2pl or 3pl instead.")

    def ids_in(key: str, name: str) -> pd.Index:
        positions = [str(k) for k in range(len(record.part(key)))]
        if not positions or not record.part(key).has(*positions):
            raise InputError(f"{path}: {key} must map each position, from 0, to an id.")
        return pd.Index([record.text(key, k) for k in positions], dtype=object, name=name)

    def listed(key: str, ids: pd.Index) -> pd.Series:
        values = numbers(as_list(record.get(key)))
        if len(values) != len(ids) or not np.isfinite(values).all():
            raise InputError(f"{path}: {key} must be a list of {len(ids)} finite numbers, one for each id.")
        return pd.Series(values, ids)

    ids = ids_in("item_ids", "item")
    slopes = 1.0 if model == "1pl" else listed("disc", ids)
    items = pd.DataFrame({"a": slopes, "b": listed("diff", ids), "c": 0.0, "u": 1.0})
    if model in ("3pl", "4pl"):  # `lambdas` is the lower asymptote in py-irt's 3PL, and the upper in its 4PL.
        items["c" if model == "3pl" else "u"] = listed("lambdas", ids)
    sign = -1 if items["a"].median() < 0 else 1
    if sign < 0:
        warn(f"{path}: most slopes are negative, so the scale was mirrored.")
        items[["a", "b"]] *= sign
    if not record.get("ability") or not record.get("subject_ids"):
        return items, None
    return items, sign * listed("ability", ids_in("subject_ids", "model")).to_frame("theta")
