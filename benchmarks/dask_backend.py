"""Check that a Dask cluster, as joblib's backend, gives the same results as a serial run."""

from pathlib import Path

import joblib
import pandas as pd
from distributed import Client

from study.calibration.rankings import ability_against_accuracy
from study.datasets import for_each
from study.workspace import open_workspace

if __name__ == "__main__":
    workspace = open_workspace(Path(__file__).resolve().parents[1])
    banks = {name: workspace.results.bank(name) for name in ("arc", "gsm8k", "truthfulqa")}
    with joblib.parallel_config(backend="sequential"):
        serial = for_each("bank", ability_against_accuracy, banks, clean=workspace.clean, n_draws=50)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as client:
        with joblib.parallel_config(backend="dask"):
            clustered = for_each("bank", ability_against_accuracy, banks, clean=workspace.clean, n_draws=50)
        done = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert done, "the cluster ran no task"
    pd.testing.assert_frame_equal(serial, clustered, check_exact=True)
    print(f"All {serial.size} values are identical; the cluster ran {done} tasks.")
