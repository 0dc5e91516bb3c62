"""`irtbench.audit`, and the report that it returns."""

import html
import warnings
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from irtbench.errors import InputError, IrtbenchWarning, warn
from irtbench.files import write_text
from irtbench.parallel import one_thread
from irtbench.responses import Responses, require_responses
from irtbench.screening.smart import Encoder
from irtbench.tool.audit.analysis import Audit
from irtbench.tool.audit.findings import examine
from irtbench.tool.audit.page import render


class AuditReport:
    """The result of `audit`. In a notebook it shows its findings; `save` writes the whole page.

    Attributes:
        findings: one row each, with `topic`, `level`, `headline`, `detail` and `examples`.
        models, items: the tables `models.csv` and `items.csv`. Sort by `place` for the whole reading list.
        suspects: the top of that list: at most 50 items, with a sign of a flaw beyond being hard.
        bank: the curves fitted for this audit, on whose scale `models` has `theta`. For `irtbench.plots`.
    """

    def __init__(self, results: Audit, title: str) -> None:
        self._results = results
        self._findings, self._tables = examine(results)
        self.title = title
        self.warnings: list[str] = []
        self.findings = self._findings.copy()
        self.models = results.models.copy()
        self.items = results.items.copy()
        columns = ["place", "suspicion", "reason", "key", "likely_key", "text"]
        self.suspects = results.items.loc[results.suspects].filter(columns)
        self.bank = results.bank

    def save(self, path: str | Path) -> None:
        """Write the page, as one HTML file that needs nothing else."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise InputError(f"The report is a web page, so its name must end in .html, not {path}.")
        notes = [*self._results.responses.notes, *self.warnings]
        write_text(Path(path), render(self._results, self._findings, self._tables, self.title, notes))

    def __repr__(self) -> str:
        lines = [f"{row.level:<9}{row.headline}" for row in self.findings.itertuples()]
        return "\n".join([f"Audit of {self.title}", *lines])

    def _repr_html_(self) -> str:
        rows = [
            f'<tr><td>{row.level}</td><td style="text-align: left"><b>{html.escape(row.headline)}</b><br>'
            f"{html.escape(row.detail)}</td></tr>"
            for row in self.findings.itertuples()
        ]
        caption = f"<caption>Audit of {html.escape(self.title)}</caption>"
        # The classes keep a notebook from typesetting names that hold dollar signs.
        return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{"".join(rows)}</table>'


def audit(
    responses: Responses,
    *,
    groups: pd.Series | None = None,
    reference: str | None = None,
    lineages: pd.Series | None = None,
    withheld: Responses | None = None,
    n_options: int | None = None,
    encoder: Encoder | None = None,
    title: str | None = None,
    announce: Callable[[str], None] = lambda step: None,
) -> AuditReport:
    """Audit a benchmark from the answers of two or more models. The same answers give the same report.

    The report has `findings`, the tables `models`, `items` and `suspects`, the fitted `bank`, and
    `save("report.html")`. docs/commands/audit.md gives the rule behind each finding.

    Args:
        responses: read them with `details=True` to use the chosen answers and show the questions.
        groups, reference: each model's group, and the group with which the others are compared.
        lineages: each model's lineage, so that the tests of items allow relatives to answer alike.
        withheld, n_options: a run of the same models without the question, as for `blind_items`.
        encoder: compares the items' text, as for `similar_items`. Without it, nothing is downloaded.
        title: the benchmark's name. By default, that of the task.
        announce: is told the name of each step as it starts.
    """
    require_responses(responses)
    if reference is not None and groups is None:
        raise InputError("`reference` names one of the groups, so it needs `groups`.")
    if len(responses.models) < 2:
        raise InputError("An audit compares models, and needs at least 2. For one, use `irtbench score`.")
    task = responses.protocol.get("task")
    # The warnings are kept for the page, and then given.
    with (
        one_thread(),
        warnings.catch_warnings(record=True, action="always", category=IrtbenchWarning) as caught,
    ):
        results = Audit(responses, groups, reference, lineages, withheld, n_options, encoder, announce)
        announce("Examining each topic")
        report = AuditReport(results, title or (task if isinstance(task, str) else "the benchmark"))
    report.warnings = list(dict.fromkeys(str(warning.message) for warning in caught))
    for caution in report.warnings:
        warn(caution)
    return report
