"""Rules that keep the repository in shape."""

import ast
import graphlib
import json
import re
import runpy
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import irtbench
from irtbench.tool.cli.app import COMMANDS

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
NOTEBOOKS = sorted(path for path in ROOT.glob("notebooks/*.ipynb") if ".nbconvert" not in path.name)
# Each may import only from those before it. Any other module is a helper, and comes before them all.
LAYERS = ["bank", "comparison", "ability", "calibration", "sampling", "irt", "invariance", "screening"]
LAYERS += ["plots", "tool", "__main__"]
# Libraries that only an extra installs, by the name that they are imported under.
EXTRAS = {
    "inspect_ai": "inspect-ai",
    "lm_eval": "lm-eval",
    "sentence_transformers": "sentence-transformers",
    "torch": "torch",
    "transformers": "transformers",
}
LONGEST_DEF = 15


def modules_under(folder, package):
    paths = (folder / package).rglob("*.py")
    return {
        ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__"): path
        for path in paths
    }


def public_names():
    """The module behind each name of `irtbench`."""
    stub = ast.parse((ROOT / "src/irtbench/__init__.pyi").read_text(encoding="utf-8"))
    imports = (node for node in stub.body if isinstance(node, ast.ImportFrom))
    return {
        f"irtbench.{name.name}": f"irtbench.{node.module or name.name}"
        for node in imports
        for name in node.names
    }


PACKAGE = modules_under(ROOT / "src", "irtbench")
STUDY = modules_under(ROOT / "notebooks", "study")
PUBLIC = public_names()


def imported_by(code):
    """The modules that the code imports anywhere, or reaches through a public name."""
    found = set()
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            found |= {name.name for name in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "Imports are absolute, so that a search finds them."
            for name in (f"{node.module}.{name.name}" for name in node.names):
                found.add(name if name in PACKAGE or name in STUDY else PUBLIC.get(name, node.module))
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            found |= {PUBLIC.get(f"{node.value.id}.{node.attr}")} - {None}
    return found


@pytest.fixture(scope="module")
def imports():
    return {name: imported_by(path.read_text(encoding="utf-8")) for name, path in (PACKAGE | STUDY).items()}


def goes_the_wrong_way(module, target):
    if target.partition(".")[0] != "irtbench":
        return target.partition(".")[0] == "study"
    source, reached = (name.partition(".")[2].partition(".")[0] for name in (module, target))
    return reached in LAYERS and (source not in LAYERS or LAYERS.index(reached) > LAYERS.index(source))


def test_imports_go_one_way(imports):
    assert [(name, to) for name in PACKAGE for to in imports[name] if goes_the_wrong_way(name, to)] == []


@pytest.mark.parametrize(
    ("module", "code"),
    [
        ("irtbench.resampling", "def f():\n    import irtbench.tool.readers"),
        ("irtbench.plots", "from irtbench import tool"),
        ("irtbench.ability.forms", "from irtbench import load_bank"),
        ("irtbench.ability.forms", "import irtbench\nirtbench.read_responses"),
        ("irtbench.bank.bank", "from irtbench.ability import forms"),
        ("irtbench.tool.cli.fit", "from study.workspace import Results"),
    ],
)
def test_an_import_the_wrong_way_is_noticed(module, code):
    assert any(goes_the_wrong_way(module, target) for target in imported_by(code))


def test_no_modules_import_each_other(imports):
    graphlib.TopologicalSorter({name: targets - {name} for name, targets in imports.items()}).prepare()


def loaded_by(code, folder):
    listing = f"{code}\nimport sys\nprint(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", listing], cwd=folder, text=True).split()


def test_calibrating_and_saving_a_bank_loads_none_of_the_tool(tmp_path):
    code = """
import irtbench
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses
responses = simulate_responses(random_bank(20), random_abilities(100))
irtbench.with_scores(irtbench.calibrate(responses, "1pl"), responses).save("bank")
"""
    assert [name for name in loaded_by(code, tmp_path) if name.startswith(("irtbench.tool", "study"))] == []
    assert (tmp_path / "bank/items.csv").exists()


def test_the_public_interface_and_the_commands_load_without_any_extra(tmp_path):
    code = "from irtbench import *\nfrom irtbench.tool.cli.app import build_app\nbuild_app()"
    assert {*EXTRAS, "statsmodels", "IPython", "pooch"}.intersection(loaded_by(code, tmp_path)) == set()


def declared(*extras):
    lines = [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]
    return {canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"] + lines}


def libraries(modules):
    """The distributions that these imports need."""
    owners = packages_distributions() | {name: [owner] for name, owner in EXTRAS.items()}
    owners["backports"] = ["backports.zstd"]
    # compression.zstd is the standard library's from Python 3.14. worker_loop lies beside the live workers,
    # which run as scripts in the harness's own environment.
    own = {"irtbench", "study", "compression", "worker_loop", *sys.stdlib_module_names}
    names = {module.partition(".")[0] for module in modules} - own
    return {canonicalize_name(owners.get(name, [name])[0]) for name in names}


def test_the_core_install_is_what_the_methods_and_the_tool_import(imports):
    imported = libraries(target for name in PACKAGE for target in imports[name])
    assert imported - set(EXTRAS.values()) == declared()
    assert imported <= declared(*PROJECT["optional-dependencies"])


def test_the_paper_extra_adds_what_the_study_and_its_scripts_import(imports):
    scripts = [imported_by(path.read_text(encoding="utf-8")) for path in ROOT.glob("scripts/*.py")]
    imported = libraries(set().union(*scripts, *(imports[name] for name in STUDY)))
    assert imported - set(EXTRAS.values()) - declared("paper") == set()


def test_the_lock_meets_every_requirement_that_make_installs():
    lines = (ROOT / "requirements.lock").read_text(encoding="utf-8").splitlines()
    pins = (line.split("==") for line in lines if not line.startswith("#"))
    locked = {canonicalize_name(name): version for name, version in pins}
    extras = PROJECT["optional-dependencies"]
    for needed in map(Requirement, PROJECT["dependencies"] + extras["paper"] + extras["dev"]):
        assert locked[canonicalize_name(needed.name)] in needed.specifier, needed


def test_the_install_check_runs_every_command():
    script = (ROOT / "scripts/check_install.sh").read_text(encoding="utf-8")
    assert set(COMMANDS) - set(re.findall(r"^ *run (\w+)", script, re.MULTILINE)) == set()


def test_every_public_name_is_documented():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [
        name for name in irtbench.__all__ if f"`{name}" not in page or not getattr(irtbench, name).__doc__
    ] == []


@pytest.mark.parametrize("made", sorted(ROOT.glob("data_irt/shipped/*")), ids=lambda path: path.name)
def test_a_shipped_bank_is_the_one_that_the_notebooks_made(made):
    script = runpy.run_path(str(ROOT / "scripts/compare_results.py"))
    shipped = ROOT / "src/irtbench/banks" / made.name
    changed = script["compare_folders"](made, shipped)[1]
    if "items.csv" in changed:  # as after `make` on another kind of processor
        files = (made / "items.csv", shipped / "items.csv")
        changed = {"items.csv": script["compare_file"](f"{made.name}/items.csv", *files, other_banks=True)}
    assert {name: how for name, (agrees, how) in changed.items() if not agrees} == {}, "Run `make ship`."


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_executed_small_and_free_of_algorithms_and_paths(path):
    assert re.fullmatch(r"\d\d_\w+", path.stem), "Make runs only numbered notebooks."
    text = path.read_text(encoding="utf-8")
    cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    assert all(cell["execution_count"] for cell in cells)
    code = "\n".join("".join(cell["source"]) for cell in cells)
    tree = ast.parse(re.sub(r"(?m)^[%!].*", "", code))
    definitions = [node for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    assert [node.name for node in definitions if node.end_lineno - node.lineno >= LONGEST_DEF] == []
    assert not re.search(r"[\s\"'(]/(home|root|tmp|work|Users)/", text)
    assert len(text) < 600_000


def test_the_figures_notebook_is_last():
    assert NOTEBOOKS[-1].stem.endswith("_figures")
