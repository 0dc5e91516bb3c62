"""Whether a user's responses are to a bank's items, and under which of its ids."""

import re
from collections import Counter
from typing import Any

import pandas as pd

from irtbench.bank.bank import Bank
from irtbench.errors import InputError, counted, name_some, warn
from irtbench.responses import Responses, as_list, require_responses

RECORDED_PROTOCOL = ("chat_template", "stop_tokens")
_TRUST = "If you know that the ids are the bank's, give --trust-ids (trust_ids=True in Python)."
_MADE_BY_R = re.compile(r"^X(?=[0-9]+$)")  # R turns a column named 17 into X17.
_FILTERS_DISAGREE = 0.1  # in accuracy


def preferences(bank: Bank) -> dict[str, Any]:
    """The bank's task, metric, filter and shots, for the `prefer` of `read_responses`."""
    task = bank.harness.get("task")
    filter = bank.harness.get("filter")
    return {"task": task, "metric": bank.metric, "filter": filter, "shots": bank.shots}


def match_items(
    responses: Responses, bank: Bank, *, trust_ids: bool = False, keep_new: bool = False
) -> Responses:
    """The responses to the bank's benchmark, filtered items included, under the bank's own ids.

    Logs number their items from 0 or 1, so any log would seem to match any bank. Unless `trust_ids`,
    a log is refused if it is of another task or tool, or if the bank's ids are unverified, and so is any
    data that shows signs of another numbering.
    Another metric, filter, number of shots, template, stop token or question gives a warning.
    Items that the bank does not know are left out, unless `keep_new`.
    """
    require_responses(responses)
    if not trust_ids and (mismatch := _log_mismatch(responses, bank) or _numbering_mismatch(responses, bank)):
        raise InputError(f"{mismatch} {_TRUST}")
    names = _bank_ids(responses, bank)
    if not bank.items.index.isin(list(names.values())).any():
        raise InputError(
            f"The responses have none of the bank's items. Their ids are {name_some(responses.items, 3)}, "
            f"and the bank's are {name_some(bank.items.index, 3)}. Check --bank, --task and --layout."
        )
    if keep_new:
        prefix = _task_prefix(responses)
        prefix = prefix if any(new == prefix + old for old, new in names.items()) else ""
        names = {item: names.get(item, prefix + item) for item in responses.items}
    elif len(names) < len(responses.items):
        # A log names its task, which was checked. A table's few shared ids may be a coincidence.
        if "source" not in responses.protocol and 2 * len(names) < min(len(responses.items), len(bank)):
            warn(
                f"The bank has only {len(names):,} of the data's {len(responses.items):,} item ids. If the "
                "data is of another benchmark, those match by accident and the scores mean nothing."
            )
        responses = responses.select(items=names)

    for difference in (*protocol_differences(responses, bank), *format_differences(responses)):
        warn(f"{difference} Abilities and percentiles may be biased.")
    if any(old != new for old, new in names.items()):
        # From here on these are the bank's ids, so that matching them again changes nothing.
        protocol = {key: value for key, value in responses.protocol.items() if key not in ("task", "source")}
        responses = responses.replace(items=names.values(), protocol=protocol)
    if len(changed := changed_questions(responses, bank)):
        warn(
            f"{counted(len(changed), 'question differs', 'questions differ')} from the bank's of the same "
            f"id: {name_some(changed)}. The data set was revised or reordered, so their curves do not apply."
        )
    return responses


def changed_questions(responses: Responses, bank: Bank) -> pd.Index:
    """The items whose fingerprint is known on both sides, and differs."""
    given = pd.Series(dtype=object) if responses.fingerprints is None else responses.fingerprints.dropna()
    recorded = pd.Series(bank.fingerprints, dtype=object).reindex(given.index)
    return given.index[recorded.notna() & (recorded != given)]


def _bank_ids(responses: Responses, bank: Bank) -> dict[str, str]:
    """The bank's id for each item of the responses that has one."""
    known = {*bank.items.index, *bank.excluded.index}
    bank_tasks = as_list(bank.harness.get("task"))
    ids = list(responses.items)
    # Items are task/id where several tasks were read together, which may be so on one side only.
    if (prefix := _task_prefix(responses)) and any(prefix + item in known for item in ids):
        ids = [prefix + item for item in ids]
    elif len(bank_tasks) == 1:
        ids = [item if item in known else item.removeprefix(f"{bank_tasks[0]}/") for item in ids]
        ids = ids if len(set(ids)) == len(ids) else list(responses.items)
    spare = _by_spelling(known.difference(ids))
    unmatched = _by_spelling(set(ids) - known)
    respelled = {item: spare[key] for key, item in unmatched.items() if key in spare}
    ids = [respelled.get(item, item) for item in ids]
    return {old: new for old, new in zip(responses.items, ids, strict=True) if new in known}


def _task_prefix(responses: Responses) -> str:
    """What the ids would start with, had this task been read together with others."""
    tasks = as_list(responses.protocol.get("task"))
    if not tasks and responses.domains is not None:
        tasks = list(responses.domains.dropna().unique())
    return f"{tasks[0]}/" if len(tasks) == 1 else ""


def _by_spelling(ids: set[str]) -> dict[str, str]:
    """Ids by what is left without their case and R's X, where that still tells them apart."""
    keys = {item: _MADE_BY_R.sub("", item).casefold() for item in ids}
    counts = Counter(keys.values())
    return {key: item for item, key in keys.items() if counts[key] == 1}


def _log_mismatch(responses: Responses, bank: Bank) -> str | None:
    """Why the numbers in a log may not be the bank's."""
    source = responses.protocol.get("source")
    if source is None:
        return None
    tasks = as_list(responses.protocol.get("task"))
    bank_tasks = as_list(bank.harness.get("task"))
    bank_source = bank.harness.get("source", None if bank.ids_verified is None else "lm-eval")
    if bank_source not in (None, source):
        return (
            f"These are {source} logs, but the bank's ids are those of {bank_source}, and each tool numbers "
            "items in its own way. `irtbench fit` makes a bank from your own logs."
        )
    if bank_tasks and set(tasks).isdisjoint(bank_tasks):
        return f"The logs are of task {name_some(tasks)}, but the bank is for {name_some(bank_tasks)}."
    if bank.ids_verified is False:
        return (
            f"The item ids of bank {bank.name!r} have not been verified against the doc_id in today's logs."
        )
    if all(map(_MADE_BY_R.match, bank.items.index)):
        return "The bank's ids, such as X17, come from R, and may not count the items as the logs do."
    return None


def _numbering_mismatch(responses: Responses, bank: Bank) -> str | None:
    """Why ids that match the bank's may still mean other items."""
    known = {*bank.items.index, *bank.excluded.index}
    ids = set(responses.items)
    if bank.ids_verified is not None and all(map(_MADE_BY_R.match, ids)) and known.isdisjoint(ids):
        return (
            f"Ids such as {responses.items[0]} come from R. In ATLAS and metabench they count the items in a "
            "shuffled order, and the bank's ids are lm-eval's doc_id."
        )
    if ids - known == {str(len(known))} and "0" in known - ids:
        return "The items are counted from 1, but the bank counts them from 0."
    if ids - known == {"0"} and known - ids == {str(len(known))}:
        return "The items are counted from 0, but the bank counts them from 1."
    return None


def protocol_differences(responses: Responses, bank: Bank) -> list[str]:
    """A sentence for each setting under which the responses were not obtained as the bank's were."""
    recorded = {"metric": bank.metric, "filter": bank.harness.get("filter"), "shots": bank.shots}
    several_tasks = len(as_list(responses.protocol.get("task"))) > len(as_list(bank.harness.get("task"))) > 0
    found = []
    for key, expected in recorded.items():
        wanted = set(map(str, as_list(expected)))
        given = set(map(str, as_list(responses.protocol.get(key))))
        # With further tasks in the logs, some of their settings do not concern this bank.
        if wanted and given and (wanted.isdisjoint(given) if several_tasks else not given <= wanted):
            found.append(
                f"The bank was calibrated with {key} {name_some(sorted(wanted))}, but the responses have "
                f"{name_some(sorted(given))}."
            )
    ours, theirs = (as_list(one.protocol.get("chat_template")) for one in (bank, responses))
    if ours and (others := [used for used in theirs if used not in ours]):
        sides = ("without", "with") if others[0] else ("with", "without")
        found.append("The bank's models ran {} a chat template, but these ran {} one.".format(*sides))
    ours, theirs = (sorted(map(str, as_list(one.protocol.get("stop_tokens")))) for one in (bank, responses))
    if ours and theirs and ours != theirs:
        found.append(f"The bank's models stopped at {name_some(ours)}, but these at {name_some(theirs)}.")
    return found


def format_differences(responses: Responses) -> list[str]:
    """Signs that a model's answers are in a format of their own."""
    found = []
    accuracy = responses.accuracy()
    for name, by_model in responses.protocol.get("other_filters", {}).items():
        gains = (pd.Series(by_model, dtype=float) - accuracy).dropna()
        if gains.max() >= _FILTERS_DISAGREE:
            model = gains.idxmax()
            found.append(
                f"The filter {name_some(as_list(responses.protocol.get('filter')))} gives {model!r} "
                f"{accuracy[model]:.0%}, but {name!r} gives {by_model[model]:.0%}: its answers are often "
                "right but in another format."
            )
    return found
