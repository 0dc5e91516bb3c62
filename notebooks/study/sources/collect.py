"""From the raw folder to one collection of clean tables, and the summaries of it that are tracked."""

import os
from pathlib import Path

import pandas as pd

from irtbench.errors import InputError
from study.datasets import DATASETS
from study.sources import scores
from study.sources.models import cohort, declared_parents, model_table
from study.sources.pinned import fetch_sources, read_manifest
from study.sources.released_results import published_tables
from study.sources.synthetic import simulate_collection
from study.workspace import WORKDIR_VARIABLE, Accounting, CleanData, Collection, Workspace

SIMULATED_VARIABLE = "IRTBENCH_SIMULATED"


def collect(raw: Path) -> Collection:
    """Clean every source in `raw`, whose checksums `fetch_sources` has verified."""
    account = Accounting()
    collection = Collection()
    for dataset in DATASETS.values():
        collection.add(dataset.load(raw, dataset.name, account))
    responses = collection.responses
    tables = collection.tables
    _, tables["unreadable_files"] = scores.read_own_runs(raw, account)

    listings = scores.v2_listings(raw)
    tables["listings_v2"] = listings.assign(cohort=cohort(listings["date"]))
    v1 = scores.one_row_per_model(scores.v1_listings(raw), "scores_v1", account)
    v2 = scores.one_row_per_model(listings, "scores_v2", account)
    tables["scores_v1"] = v1[list(scores.V1_SCORES.values())]
    tables["scores_v2"] = v2[list(scores.V2_SCORES.values())]

    collection.published |= published_tables(raw, account)
    indexes = [matrix.models for matrix in responses.values()]
    indexes += [table.index for table in (*tables.values(), *collection.published.values())]
    others = {model for index in indexes if index.name == "model" for model in index}
    parents = declared_parents(raw, v2)
    tables["models"] = model_table(v1, v2, others, parents, described=tables.get("models"))
    tables["parents"] = pd.DataFrame(sorted(set(parents)), columns=["model", "parent"]).query(
        "model != parent"
    )
    tables["accounting"] = account.table()
    return collection


def gather(workspace: Workspace) -> Collection:
    """The real sources, fetched and cleaned; or, with `IRTBENCH_SIMULATED=1`, a simulated leaderboard."""
    if os.environ.get(SIMULATED_VARIABLE) == "1":
        if workspace.root.resolve() == workspace.repository.resolve():
            raise InputError(
                f"Simulated data would replace the real results: set {WORKDIR_VARIABLE} as well."
            )
        return simulate_collection()
    fetch_sources(read_manifest(workspace.raw / "manifest.csv"), workspace.raw)
    return collect(workspace.raw)


def describe_datasets(clean: CleanData) -> pd.DataFrame:
    """For each matrix and subtask table: its size, its lineages and families, and its oddities."""
    models = clean.models()
    frames = {
        name: clean.responses(name, include_sealed=True).to_frame()
        for name in clean.names("responses")
        if name in DATASETS
    }
    frames |= {name: clean.table(name) for name in clean.names("tables") if name.startswith("subtasks_")}
    rows = {}
    for name, frame in frames.items():
        members = models.loc[frame.index]
        lineages, families = members["lineage"].value_counts(), members["family"].value_counts()
        all_zero = frame.sum(axis=1) == 0
        hashes = pd.util.hash_pandas_object(frame[~all_zero], index=False)
        rows[name] = {
            "models": len(frame),
            "columns": frame.shape[1],
            "lineages": len(lineages),
            "singleton_share": (lineages == 1).sum() / len(frame),
            "largest_lineage_share": lineages.max() / len(frame),
            "families": len(families),
            "largest_family_share": families.max() / len(frame),
            "sealed_lineage_share": members.groupby("lineage")["sealed"].first().mean(),
            "sealed_models": members["sealed"].sum(),
            "flagged_models": members["flagged"].sum(),
            "all_zero_rows": all_zero.sum(),
            "other_duplicate_rows": hashes.duplicated().sum(),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("dataset")


def source_agreement(clean: CleanData, benchmarks: tuple[str, ...]) -> pd.DataFrame:
    """How often the full matrices and the panels, which have different origins, agree on shared cells."""
    rows = {}
    for name in benchmarks:
        full, panel = (
            clean.responses(key, include_sealed=True).to_frame() for key in (name, f"panel_{name}")
        )
        full, panel = full.align(panel, join="inner")
        rows[name] = {"cells": full.size, "agreement": (full == panel).to_numpy().mean()}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("benchmark")
