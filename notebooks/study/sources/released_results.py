"""The replicated studies' own results, put on our ids for comparison."""

import io
import zipfile
from pathlib import Path

import pandas as pd

from study.datasets import SUBTASK_BENCHMARKS, V1, V1_FULL
from study.sources.matrices import doc_ids
from study.workspace import Accounting


def published_tables(raw: Path, account: Accounting) -> dict[str, pd.DataFrame]:
    tables = {}
    for benchmark in V1:
        folder = raw / "atlas" / benchmark
        tables[f"atlas_bank_{benchmark}"] = _atlas_bank(folder, benchmark)
        tables[f"atlas_scores_{benchmark}"] = scores = _atlas_scores(folder)
        tables[f"atlas_traces_{benchmark}"] = _atlas_traces(folder, benchmark, scores.index, account)
    for benchmark in V1_FULL:
        tables[f"metabench_{benchmark}"] = _metabench_lists(raw / "atlas" / benchmark, benchmark)
    for benchmark in SUBTASK_BENCHMARKS:
        for parameter in ("difficulties", "discriminations"):
            fit = pd.read_csv(raw / "drift" / f"{benchmark}_{parameter}_2pl.csv")
            fit = fit.rename(columns={"arch": "architecture"}).set_index(["cohort", "architecture"])
            tables[f"drift_{benchmark}_{parameter}"] = fit.rename(columns=_full_subtask_name)
    return tables


def _full_subtask_name(short: str) -> str:
    irregular = {
        "penguins_in_table": "penguins_in_a_table",
        "reasoning_colored_obj": "reasoning_about_colored_objects",
        "salient_translation": "salient_translation_error_detection",
    }
    name = short.replace("tracking_", "tracking_shuffled_objects_")
    for digit, word in (("3", "three"), ("5", "five"), ("7", "seven")):
        name = name.replace(f"{digit}obj", f"{word}_objects")
    return irregular.get(name, name)


def _metabench_lists(folder: Path, benchmark: str) -> pd.DataFrame:
    lists = {
        version: pd.read_csv(folder / f"metabench_{version}.csv") for version in ("primary", "secondary")
    }
    table = pd.concat(lists, names=["version"]).reset_index()
    return table.assign(item=doc_ids(table["item_id"], benchmark))[["item", "version"]]


def _atlas_bank(folder: Path, benchmark: str) -> pd.DataFrame:
    bank = pd.read_csv(folder / "bank.csv", index_col=0)
    table = pd.DataFrame({"a": bank["a1"], "b": -bank["d"] / bank["a1"], "c": bank["g"]})
    return table.set_axis(doc_ids(bank.index, benchmark))


def _atlas_scores(folder: Path) -> pd.DataFrame:
    abilities = pd.read_csv(folder / "abilities.csv", index_col=0).set_axis(["theta", "se"], axis=1)
    accuracy = pd.read_csv(folder / "accuracy.csv", index_col=0).set_axis(["accuracy", "n_items"], axis=1)
    return abilities.join(accuracy, how="outer").rename_axis("model")


def _atlas_traces(folder: Path, benchmark: str, models: pd.Index, account: Accounting) -> pd.DataFrame:
    """Read in memory: some names differ only by case, and would collide on macOS and Windows."""
    by_file_name = {model.replace("/", "_"): model for model in models}
    lines = []
    keys = []
    with zipfile.ZipFile(folder / "traces.zip") as archive:
        members = sorted(name for name in archive.namelist() if name.endswith("_items.csv"))
        for member in members:
            directory, file_name = member.removesuffix("_items.csv").split("/")
            model = by_file_name.get(file_name, file_name.replace("_", "/", 1))
            header, *steps = archive.read(member).splitlines()
            lines += steps
            keys += [(float(directory.removeprefix("selected_items_")), model)] * len(steps)
    steps_table = pd.read_csv(io.BytesIO(b"\n".join([header, *lines])))
    traces = pd.DataFrame(keys, columns=["threshold", "model"]).assign(
        step=steps_table["order"],
        item=doc_ids(steps_table["item_id"], benchmark),
        response=steps_table["score"],
        theta=steps_table["theta"],
        se=steps_table["se"],
    )
    account.read(f"atlas_traces_{benchmark}", len(members))
    account.kept(f"atlas_traces_{benchmark}", traces.groupby(["threshold", "model"]).ngroups)
    return traces
