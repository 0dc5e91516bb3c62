"""Tells a table's layout from its header, and names the model of a file that has no column for one."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from irtbench.errors import InputError, name_some
from irtbench.tool.readers.cells import header_key, label
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.files import GENERIC_NAMES, File, Json, absolute, json_records, telling_parts
from irtbench.tool.readers.long_table import LongTable
from irtbench.tool.readers.tables import columns
from irtbench.tool.readers.tables.long import read_long
from irtbench.tool.readers.tables.sheets import Column, NotResponses, Sheet, open_sheet, records_sheet
from irtbench.tool.readers.tables.wide import read_wide


def read_frame(frame: pd.DataFrame, choices: Choices) -> LongTable:
    sheet = open_sheet(frame, columns.KNOWN)
    if "model" not in (scores := _read_sheet(sheet, choices)).rows:
        raise InputError(f"{sheet.name} has no column of models. {columns.naming_advice(sheet)}")
    return scores


def read_tables(paths: Sequence[Path], choices: Choices, *, required: Collection[Path]) -> list[LongTable]:
    """Read the files. One that holds no responses is passed over, if it is not `required` and others do."""
    tables, foreign = {}, {}
    # These two stand for a part of the path, in a table that has no such column.
    by_path = next((name for name in ("file", "folder") if list(choices.model_column) == [name]), "")
    known = {*columns.KNOWN, *columns.MAYBE_ITEM, *columns.ANSWER, *map(header_key, choices.named_columns)}
    for path in choices.tracked(paths):
        try:
            sheet = _json_sheet(path, choices) if File(path).is_json else open_sheet(path, known)
            own = replace(choices, model_column=()) if by_path and not sheet.has([by_path]) else choices
            tables[path] = _read_sheet(sheet, own)
        except NotResponses as error:
            foreign[path] = error
    for path, refusal in foreign.items():
        if path in required or not tables:
            raise refusal
        choices.caution(f"Skipped {path}, which has no columns of items and scores. Name it to see why.")
    if nameless := {path: table.rows for path, table in tables.items() if "model" not in table.rows}:
        _name_models(nameless, by_path, required, choices)
    return list(tables.values())


def _read_sheet(sheet: Sheet, choices: Choices) -> LongTable:
    if not len(sheet):
        raise InputError(f"{sheet.name} has a header but no rows.")
    model, item = columns.find_ids(sheet, choices)
    table = (read_long if _is_long(sheet, model, item, choices) else read_wide)(sheet, model, item, choices)
    for note in sheet.notes:
        choices.note(note)
    return table


def _is_long(sheet: Sheet, model: Column | None, item: Column | None, choices: Choices) -> bool:
    if choices.layout:
        return choices.layout == "long"
    if not item:
        return bool(choices.model_column and choices.metric)
    if columns.has_scores(sheet, choices) or choices.item_column and choices.metric:
        return True
    if not model:
        return False
    return bool(choices.model_column) or model.key in columns.MODEL or sum(map(bool, sheet.header)) <= 3


# Tables in JSON


def _json_sheet(path: Path, choices: Choices) -> Sheet:
    """The file's records, or if it is one object, the list in it that has the items and their scores."""
    records = list(json_records(path))
    if records and records[0][1].has("subject_id", "responses"):
        return records_sheet(path, _py_irt_rows(path, records))
    sheets = [records_sheet(path, records)]
    outer = records[0][1] if len(records) == 1 else Json()
    roots = [header_key(name.partition(".")[0]) for name in choices.named_columns]
    shared = {key: value for key, value in outer.items() if header_key(key) in (*columns.MODEL, *roots)}
    for rows in _lists_within(outer):
        sheets.append(records_sheet(path, ((f"record {k}", shared | row) for k, row in enumerate(rows, 1))))
    # A total stands beside the list, or on a line of its own.
    totals = [total for _, one in records if (total := _stated_total(one)) is not None]
    for sheet in sheets[1:] if outer else sheets:
        sheet.total = totals[0] if len(totals) == 1 else None
    # Not by `id`, which in another tool's file may well number the results of several models.
    items = [*roots[-1:], header_key(choices.item_column[-1])] if choices.item_column else columns.ITEM
    with_items = [sheet for sheet in sheets if sheet.has([*items, *columns.ITEM_TEXT])]
    fitting = [sheet for sheet in with_items if columns.has_scores(sheet, choices)]
    if len(fitting) > 1:
        raise NotResponses(f"{path} holds several lists of answers. Save each as a file of its own.")
    if not fitting and len(sheets) > 1:
        longest = max(sheets[1:], key=len)
        if choices.item_column:
            return longest
        raise NotResponses(f"{path} has no list of items and scores. {columns.naming_advice(longest)}")
    return (fitting or sheets)[0]


def _stated_total(record: Json) -> float | None:
    for part in (record, *map(record.part, ("summary", "metrics", "stats", "overall"))):
        if (score := part.number("accuracy" if "accuracy" in part else "acc")) is not None:
            return score
        if (n := part.number("total")) and (right := part.number("correct")) is not None:
            return right / n
    return None


def _lists_within(record: Json, depth: int = 3) -> Iterator[list[Json]]:
    for key in record if depth else ():
        if any(rows := record.parts(key)):
            yield rows
        yield from _lists_within(record.part(key), depth - 1)


def _py_irt_rows(path: Path, records: list[tuple[str, Json]]) -> Iterator[tuple[str, Json]]:
    """From `{"subject_id": "m1", "responses": {"q1": 1, "q2": {"successes": 3, "trials": 5}}}`."""
    counted = any(isinstance(one, dict) for _, record in records for one in record.part("responses").values())
    for place, record in records:
        if not record.text("subject_id") or not isinstance(record.get("responses"), dict):
            raise InputError(f'{path}, {place} needs a "subject_id", and "responses" by item.')
        for item, value in record["responses"].items():
            counts = value if isinstance(value, dict) else {"successes": value, "trials": 1}
            yield place, Json(counts if counted else {"score": value}, model=record["subject_id"], item=item)


# Files of one model's answers


def _name_models(
    tables: dict[Path, pd.DataFrame], part: str, given: Collection[Path], choices: Choices
) -> None:
    """Give each table its model. Where one model has several files, the rest of the path is their task."""
    stems = [label(Path(path.name.removesuffix(".gz")).stem) for path in tables]
    told = zip(tables, telling_parts([path.parent for path in tables]), strict=True)
    folders = [name or label(absolute(path).parent.name) for path, name in told]
    is_named_pair = len(tables) == 2 and tables.keys() <= set(given)
    part = part or _telling_part(tables, stems, folders, is_named_pair)
    models, tasks = (stems, folders) if part == "file" else (folders, stems)
    for rows, model, task in zip(tables.values(), models, tasks, strict=True):
        rows["model"] = model
        if len(set(models)) < len(models) and "task" not in rows:
            rows["task"] = task
    choices.note(f"With no column of models, each is named after its {part}: {name_some(sorted({*models}))}.")


def _telling_part(
    tables: dict[Path, pd.DataFrame], stems: list[str], folders: list[str], is_named_pair: bool
) -> str:
    """Whether the "file" or the "folder" names the model. One model's files share no item, and models do."""
    keyed = (rows.reindex(columns=["task", "item"], fill_value="").to_numpy() for rows in tables.values())
    items = [set(map(tuple, pairs)) for pairs in keyed]

    def share_no_item(names: list[str]) -> bool:
        named = [(name, item) for name, own in zip(names, items, strict=True) for item in own]
        return len(set(named)) == len(named)

    if repeated := {stem.casefold().partition(".")[0] for stem in stems if stems.count(stem) > 1}:
        by_file, by_folder = not repeated & GENERIC_NAMES and share_no_item(stems), share_no_item(folders)
    else:
        by_file, by_folder = not any(map(max(items, key=len).isdisjoint, items)), False
        if all(not task and item.isdecimal() for own in items for task, item in own):
            by_file &= not _may_be_subjects(list(tables.values()), is_named_pair)
    if by_file != by_folder or by_file and len(set(stems)) == 1:
        return "file" if by_file else "folder"
    raise InputError(
        f"{name_some(tables, 4)} have no column of models, and their paths do not settle whose they are. "
        "Give --model-column folder if each folder is a model, or --model-column file if each file's name is."
    )


def _may_be_subjects(tables: list[pd.DataFrame], is_named_pair: bool) -> bool:
    """Subjects may each number their items from 0. Unlike models, they then differ in keys or in length."""
    firsts = [rows.reindex(columns=["item", "gold"]).drop_duplicates("item") for rows in tables]
    keys = pd.concat(firsts).astype(object).groupby("item")["gold"]
    lengths = [len(rows) for rows in firsts]
    most_are_shorter = 2 * lengths.count(max(lengths)) <= len(lengths)
    return (keys.nunique()[keys.count() > 1] > 1).mean() > 0.5 or most_are_shorter and not is_named_pair
