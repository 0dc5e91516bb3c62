"""Write the paper's numbers and tables, its figures and the pages' generated blocks, from saved results.

A study is a folder of `study/`. Its `report.py` marks functions of the results with `@macros` or `@table`,
and every public function of its `plots.py` draws the figure of that name.

    python -m study.publish [STUDY ...]

shows a study's macros and tables and draws its figures, going on past whatever fails.
"""

import importlib
import inspect
import sys
import warnings
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from irtbench.errors import InputError
from irtbench.files import atomic_path, write_text
from irtbench.plots import RED, house_style
from study.decisions.report import manual_table
from study.reporting import MARKED, FindingChanged, Tex, escape, filled
from study.workspace import Results, Workspace

Producer = Callable[[Results], Any]
_PACKAGE = Path(__file__).parent
_LEDGER = _PACKAGE / "ledger.py"  # it has macros and tables of its own

# The README's generated blocks. Names in angle brackets are the paper's macros, whose guards cover these too.
README_BLOCKS = {
    "thesis": """\
**The finding:** a short test that predicts the unasked items fails on models far stronger than those it
learned from. In a stress test (the top 30% of models, on curves fitted to the weaker half), our 95% interval
around an adaptive test holds <crossed.adaptive> of the time. Plain random items hold, and so does our sampled
test (<accuracy.coverage.stronger>), which there needs <accuracy.items.saved.stronger> fewer items.""",
    "findings": """\
- **Item slopes and filters remove a short test's own correction.** In the stress test, curves with neither
  cover <crossed.plain>, and curves with both <crossed.filtered>. Adding the mean error on random items gives
  <crossed.corrected>.
- **On <forward.agents> agents newer than its bank,** the sampled test covers <forward.coverage>, and reaches
  ±3 points from <forward.items> of 500 tasks. Few are stronger than the bank's, and predictions also cover
  <forward.predicted.coverage>.
- **Adaptive testing (ATLAS) replicates.** It finds the ability from <adaptive.saved> fewer items.
  For accuracy it ties or beats as many random items, except on GSM8K.
- **Parameter drift (Xu) partly replicates.** Discrimination does differ between architectures. Its contrast
  with difficulty is <drift.dissociation> against the published <drift.dissociation.published>, and
  <drift.dissociation.gemma> without Gemma2.
- **Two regimes of models (Liu) replicate.** Items favour one regime or the other on the one BBH subtask that
  we have for thousands of models. On the rest of BBH our data are inconclusive.""",
}


def save_figure(figure: Figure, stem: Path, *, simulated: bool = False) -> None:
    """Write `stem.pdf` for the paper and `stem.png` for the screen."""
    if simulated:
        figure.text(
            0.5, 0.5, "simulated", ha="center", va="center", size=44, color=RED, alpha=0.25, rotation=12
        )
    for suffix, metadata in ((".pdf", {"CreationDate": None}), (".png", {"Software": None})):
        with atomic_path(stem.with_name(stem.name + suffix)) as temporary:
            figure.savefig(temporary, dpi=150, metadata=metadata)


def producers(kind: str, studies: Collection[str] | None = None) -> list[Producer]:
    """The functions of one kind (`macros`, `table` or `figure`), in the named studies or in all."""
    found: list[Producer] = []
    for path in [*sorted(_PACKAGE.glob("*/plots.py" if kind == "figure" else "*/report.py")), _LEDGER]:
        parts = path.relative_to(_PACKAGE).with_suffix("").parts
        if studies is None or parts[0] in studies:
            module = importlib.import_module(".".join(("study", *parts)))
            functions = [f for _, f in inspect.getmembers(module, inspect.isfunction)]
            own = [function for function in functions if function.__module__ == module.__name__]
            found += [function for function in own if _is_of_kind(function, kind)]
    return found


def _is_of_kind(function: Producer, kind: str) -> bool:
    if kind == "figure":
        return function.__module__.endswith(".plots") and not function.__name__.startswith("_")
    return function in MARKED[kind]


def draw_figures(results: Results, folder: Path) -> list[Path]:
    """Save every figure, and return the PNG files."""
    drawings = _by_name(producers("figure"))
    with house_style():
        for name, draw in drawings.items():
            save_figure(draw(results), folder / name, simulated=results.simulated)
    return [folder / f"{name}.png" for name in drawings]


def all_macros(results: Results, studies: Collection[str] | None = None) -> dict[str, tuple[Tex, Producer]]:
    """Each macro's text and the function that made it, by name."""
    macros: dict[str, tuple[Tex, Producer]] = {}
    for producer in producers("macros", studies):
        for name, text in producer(results).items():
            if name in macros:
                raise ValueError(f"{name} is made by {_place(producer)} and by {_place(macros[name][1])}.")
            macros[name] = text, producer
    return macros


def latex_files(results: Results, studies: Collection[str] | None = None) -> dict[str, str]:
    """The content of each generated file, by file name. A guard that fails raises `FindingChanged`."""
    with warnings.catch_warnings(action="error", category=FindingChanged):
        macros = sorted(all_macros(results, studies).items())
        files = {"macros.tex": "".join(_definition(name, *made) for name, made in macros)}
        for name, producer in _by_name(producers("table", studies)).items():
            files[f"{name}.tex"] = f"% {_place(producer)}\n{producer(results)}"
    return files


def write_latex(results: Results, folder: Path) -> list[str]:
    files = latex_files(results)
    for name, content in files.items():
        write_text(folder / name, content)
    return sorted(files)


def pages(results: Results, repository: Path) -> dict[str, str]:
    """The Markdown pages that have generated blocks, with those renewed, by path."""
    values = {name: text for name, (text, _) in all_macros(results).items()}
    blocks = {
        "README.md": {name: filled(template, values) for name, template in README_BLOCKS.items()},
        "docs/methods/sampling.md": {"decisions": manual_table(results)},
    }
    texts = {path: (repository / path).read_text(encoding="utf-8") for path in blocks}
    for path, contents in blocks.items():
        for name, content in contents.items():
            texts[path] = with_block(texts[path], name, content)
    return texts


def write_pages(results: Results, repository: Path, root: Path) -> None:
    for path, text in pages(results, repository).items():
        write_text(root / path, text)


def _definition(name: str, text: Tex, producer: Producer) -> str:
    return f"\\defineresult{{{name}}}{{{escape(text)}}}% {_place(producer)}\n"


def _by_name(functions: list[Producer]) -> dict[str, Producer]:
    named: dict[str, Producer] = {}
    for function in functions:
        if named.setdefault(function.__name__, function) is not function:
            raise ValueError(f"{_place(function)} has the name of {_place(named[function.__name__])}.")
    return named


def _place(producer: Producer) -> str:
    return f"{producer.__name__} in notebooks/{producer.__module__.replace('.', '/')}.py"


def draft(workspace: Workspace, studies: Collection[str] | None) -> None:
    """Print the studies' macros and tables and draw their figures, going on past whatever fails."""
    for kind in ("macros", "table", "figure"):
        for producer in producers(kind, studies):
            try:
                with house_style():
                    made = producer(workspace.results)
                    if kind == "figure":
                        save_figure(made, workspace.figures / producer.__name__)
            except Exception as error:
                print(f"FAILED {_place(producer)}: {error!r}")
                continue
            if kind == "macros":
                print(*(f"{name} = {text}" for name, text in made.items()), sep="\n")
            else:
                print(made if kind == "table" else f"Drew figures/{producer.__name__}.png")


def with_block(page: str, name: str, content: str) -> str:
    """The page with `content` between `<!-- name -->` and `<!-- /name -->`."""
    before, start, rest = page.partition(f"<!-- {name} -->\n")
    _, end, after = rest.partition(f"<!-- /{name} -->")
    if not end:
        raise InputError(f"The page lacks the lines <!-- {name} --> and <!-- /{name} -->.")
    return f"{before}{start}{content}\n{end}{after}"


def replace_block(path: Path, name: str, content: str) -> None:
    write_text(path, with_block(path.read_text(encoding="utf-8"), name, content))


if __name__ == "__main__":
    draft(Workspace(_PACKAGE.parents[1]), sys.argv[1:] or None)
