"""Item-level response matrices of both leaderboard versions, keyed by harness `doc_id`.

For every item of BBH there are the pinned runs of 116 models, and a user may add a table of more.
"""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from irtbench.errors import InputError, name_some
from irtbench.responses import Responses
from irtbench.tool.readers import read_responses
from irtbench.tool.readers.logs.leaderboard import harness_ids
from study.sources.scores import BBH_SIZES, pinned_runs
from study.workspace import Accounting, Collection

BBH_SUBTASK = "tracking_shuffled_objects_five_objects"
_DETAILS_PREFIX = "open-llm-leaderboard-old/details_"
BBH_ITEMS = "bbh_items"
USER_BBH = "bbh_full"
_SUFFIXES = (".parquet", ".csv")
_GPU_COUNTS = (8, 4, 2, 1)
_LEAST_CORRELATION = 0.05


class ArrayUnpickler(pickle.Unpickler):
    """Builds NumPy arrays and nothing else, so the file cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        if module in ("numpy._core.multiarray", "numpy.core.multiarray") and name == "_reconstruct":
            return np.empty(0).__reduce__()[0]
        if module == "numpy" and name in ("ndarray", "dtype"):
            return getattr(np, name)
        raise InputError(f"Refusing to unpickle {module}.{name}: only NumPy arrays are admitted.")


def read_text_array(archive: Path, name: str) -> list[str]:
    """A pickled array of text from an `.npz` whose checksum has been verified."""
    with zipfile.ZipFile(archive) as members:
        stream = io.BytesIO(members.read(f"{name}.npy"))
    np.lib.format.read_magic(stream)
    np.lib.format.read_array_header_1_0(stream)
    return [str(value) for value in ArrayUnpickler(stream).load()]


def model_name(details_repository: str) -> str:
    """`open-llm-leaderboard-old/details_org__model` as `org/model`."""
    return details_repository.removeprefix(_DETAILS_PREFIX).replace("__", "/", 1)


def doc_ids(numbers: pd.Index | pd.Series, benchmark: str) -> pd.Index:
    """v1 item numbers, with or without R's `X` in front, as today's ids."""
    mapping = harness_ids(benchmark)
    return pd.Index([mapping[str(number).removeprefix("X")] for number in numbers], name="item")


def load_full_v1(raw: Path, benchmark: str, account: Accounting) -> Collection:
    """One full matrix, and the day on which each of its models was evaluated."""
    archive = raw / "cofail" / f"{benchmark}.npz"
    models = pd.Index([model_name(name) for name in read_text_array(archive, "models")], name="model")
    with np.load(archive) as arrays:
        primary = arrays["prim"]
        secondary = arrays["sec"]
    # The leaderboard scores ARC by acc_norm, the second array. TruthfulQA's second, mc2, is continuous.
    table = pd.DataFrame(secondary if benchmark == "arc" else primary, index=models)
    table.columns = doc_ids(table.columns + 1, benchmark)
    account.read(benchmark, len(table))
    if benchmark == "truthfulqa":
        broken = np.isnan(secondary).any(axis=1)
        table = account.drop(benchmark, table, broken, "log-likelihoods are NaN, so mc1 is not real")
    dates = pd.Series(pd.to_datetime(read_text_array(archive, "dates")), index=models)
    collection = keep_distinct_models(benchmark, table, account)
    collection.tables["evaluation_dates"] = dates[table.index].to_frame(benchmark)
    return collection


def load_panel(raw: Path, name: str, account: Accounting) -> Collection:
    """The tinyBenchmarks items of one benchmark."""
    benchmark = name.removeprefix("panel_")
    with zipfile.ZipFile(raw / "atlas" / "tinybenchmarks_panels.zip") as panels:
        table = _read_wide(panels.open(f"response_matrix_tiny{benchmark}.csv"))
    table.columns = doc_ids(table.columns, benchmark)
    account.read(name, len(table))
    return keep_distinct_models(name, table, account)


def load_mixtral(raw: Path, name: str, account: Accounting) -> Collection:
    """The Mixtral models that ATLAS withheld, on its ARC items."""
    table = _read_wide(raw / "atlas" / "arc_mixtral.csv")
    table.columns = doc_ids(table.columns, "arc")
    account.read(name, len(table))
    return keep_distinct_models(name, table, account)


def load_mmlu_pro_math(raw: Path, name: str, account: Accounting) -> Collection:
    table = pd.concat(map(_read_wide, sorted(raw.glob("atlas/mmlu_pro_math_*.csv"))))
    account.read(name, len(table))
    table = account.drop(name, table, table.isna().any(axis=1), "incomplete row")
    return keep_distinct_models(name, table, account)


def load_bbh_subtask(raw: Path, name: str, account: Accounting) -> Collection:
    table = _read_wide(raw / "atlas" / "bbh_tracking_five.csv")
    account.read(name, len(table))
    return keep_distinct_models(name, table, account)


def _read_wide(source: Any) -> pd.DataFrame:
    table = pd.read_csv(source, index_col=0)
    return pd.DataFrame(table.to_numpy(dtype=float), index=table.index.rename("model"), columns=table.columns)


def keep_distinct_models(name: str, table: pd.DataFrame, account: Accounting) -> Collection:
    """A loader's last step: drop empty and repeated rows of a wide table, and close its account."""
    table = account.drop(name, table, table.isna().all(axis=1), "no responses")
    copies = pd.util.hash_pandas_object(table, index=True).duplicated()
    table = account.drop(name, table, copies, "same model and responses listed again")
    table = account.drop(name, table, table.index.duplicated(keep=False), "listed with conflicting responses")
    account.kept(name, len(table))
    return Collection(responses={name: Responses.from_frame(table)})


def load_bbh_items(raw: Path, name: str, account: Accounting) -> Collection:
    """Models by `<subtask>/<doc_id>`, from two sources that list the answers in the order of the GPUs."""
    subtasks = np.repeat(list(BBH_SIZES), list(BBH_SIZES.values()))
    runs = pd.concat([_named_runs(raw), _unnamed_runs(raw, subtasks)])
    account.read(name, len(runs))
    runs = keep_distinct_models(name, runs, account).responses[name].to_frame()
    items = [f"{subtask}/{doc_id}" for subtask, size in BBH_SIZES.items() for doc_id in range(size)]
    answers = unshard(runs.to_numpy(), list(BBH_SIZES.values()))
    responses = Responses(answers, runs.index, items, domains=pd.Series(subtasks, items))
    return Collection(responses={name: responses})


def _named_runs(raw: Path) -> pd.DataFrame:
    """The files' headers assume two GPUs, so only the columns' positions are kept."""
    parts = [pd.read_csv(raw / "bbh" / f"{subtask}.csv", index_col=[0, 1]) for subtask in BBH_SIZES]
    runs = pd.concat(parts, axis=1, ignore_index=True).droplevel("timestamp").astype(float)
    return runs.set_axis(runs.index.str.replace("__", "/", n=1))


def _unnamed_runs(raw: Path, subtasks: np.ndarray) -> pd.DataFrame:
    """Each row is named after the one leaderboard model that has its 24 subtask scores."""
    with (raw / "bbh" / "unnamed_runs.pkl").open("rb") as stream:
        runs = pd.DataFrame(ArrayUnpickler(stream).load())
    board = pinned_runs(raw, "bbh").set_index("model")[list(BBH_SIZES)]
    names = []
    for _, scores in runs.T.groupby(subtasks).mean().items():
        (model,) = board.index[((board - scores).abs() < 1e-6).all(axis=1)].unique()
        names.append(model)
    return runs.set_axis(pd.Index(names, name="model"))


def unshard(runs: np.ndarray, sizes: list[int]) -> np.ndarray:
    """Put each row's answers in the order of the documents, within subtasks of these `sizes`.

    A run on w GPUs lists documents 0, w, 2w, ..., then 1, w + 1, ..., and does not record w. Models find the
    same items hard, so each gets the w at which it correlates best with the sum of the others, until none
    changes. A model that correlates under no w keeps 8, the commonest.
    """
    subtask = np.repeat(np.arange(len(sizes)), sizes)
    doc_id = np.concatenate([np.arange(size) for size in sizes])
    orders = np.array([np.lexsort((doc_id, doc_id % gpus, subtask)).argsort() for gpus in _GPU_COUNTS])
    centred = runs - pd.DataFrame(runs.T).groupby(subtask).transform("mean").to_numpy().T
    candidates = centred[:, orders]
    models = np.arange(len(runs))
    chosen = np.zeros(len(runs), dtype=int)
    for _ in range(len(runs)):
        current = candidates[models, chosen]
        others = current.sum(axis=0) - current
        lengths = np.linalg.norm(others, axis=1) * np.linalg.norm(centred, axis=1)
        correlation = np.einsum("mwi,mi->mw", candidates, others) / lengths[:, None]
        best = np.where(correlation.max(axis=1) < _LEAST_CORRELATION, 0, correlation.argmax(axis=1))
        if (best == chosen).all():
            return np.take_along_axis(runs, orders[chosen], axis=1)
        chosen = best
    raise InputError("The order of the BBH answers does not settle.")


def load_user_bbh(raw: Path, name: str, account: Accounting) -> Collection:
    """`raw/bbh_full.parquet` or `.csv` by its name, or nothing if there is no such file.

    An item's subtask comes from a long table's task column, or else from its id, `<subtask>/<number>`.
    """
    paths = [path for suffix in _SUFFIXES if (path := raw / f"{name}{suffix}").is_file()]
    if not paths:
        return Collection()
    if len(paths) > 1:
        raise InputError(f"{raw.name}/ has both {paths[0].name} and {paths[1].name}. Keep one.")
    responses = read_responses(paths[0])
    subtasks = _subtasks(responses, paths[0])
    answered = responses.to_frame().notna().T.groupby(subtasks).any().T
    account.read(name, len(answered))
    kept = account.drop(name, answered, ~answered.all(axis=1), "no answer in some subtask")
    if kept.empty:
        raise InputError(f"No model in {paths[0]} has answers in all of its {answered.shape[1]} subtasks.")
    account.kept(name, len(kept))
    whole = Responses(responses.values, responses.models, responses.items, domains=subtasks)
    return Collection(responses={name: whole.select(models=kept.index)})


def absent(rng: np.random.Generator, name: str) -> Collection:
    """The demo, like a run on the pinned files, has no such table."""
    return Collection()


def _subtasks(responses: Responses, path: Path) -> pd.Series:
    subtasks = responses.domains
    if subtasks is None:
        subtasks = responses.items.to_series().str.extract(r"^(.+)/[^/]+$", expand=False)
    if subtasks.isna().any():
        raise InputError(
            f"{path} does not give the subtask of {name_some(subtasks.index[subtasks.isna()])}. "
            "Name each item <subtask>/<number>, or use a long table with a task column."
        )
    return subtasks
