"""A user's command line: the tool that it runs, what its model is called, and what in it may be secret."""

import contextlib
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from irtbench.errors import InputError

HARNESS = "lm_eval"
INSPECT = "inspect_ai"
_SCRIPTS = {"lm_eval": HARNESS, "lm-eval": HARNESS, "inspect": INSPECT, "inspect-ai": INSPECT}
# Launchers that find a program as the shell does, and those that bring an environment of their own.
_ON_OUR_PATH = ("env", "srun", "nice", "nohup", "time", "timeout", "taskset", "numactl", "stdbuf")
_WITH_AN_ENVIRONMENT = ("uvx", "uv", "poetry", "pixi", "pdm")
# Their options whose value may look like a program: uv's, and then srun's and env's.
_TAKES_A_NAME = {"--from", "--with", "-w", "--extra", "--group", "--project", "--python"}
_TAKES_A_NAME |= {"-J", "--job-name", "-C"}
_NAMING_ARGUMENTS = ("peft", "delta", "pretrained", "model", "path", "engine")


class ToolCommand(NamedTuple):
    """An `lm_eval` or `inspect eval` command. `python` starts that tool's Python, launcher included."""

    tool: str
    python: list[str]
    arguments: list[str]


def find_tool(command: Sequence[str]) -> ToolCommand | None:
    """The harness or Inspect in a command, alone or behind a launcher. None for any other program."""
    launcher, (program, *rest) = _split_launcher(command)
    if tool := _script(program):
        return _if_it_evaluates(ToolCommand(tool, _python_of(program, launcher), rest))
    for k, pair in enumerate(pairwise(rest)):
        if pair in (("-m", HARNESS), ("-m", INSPECT)) and all(word.startswith("-") for word in rest[:k]):
            return _if_it_evaluates(ToolCommand(pair[1], [*launcher, program, *rest[:k]], rest[k + 2 :]))
    for verb, word in pairwise(command):
        if verb in ("-m", "run") and (
            _SCRIPTS.get(word) == HARNESS or word in (INSPECT, "inspect") and "eval" in command
        ):
            raise InputError(
                f"irtbench cannot drive {word} through {command[0]!r}. Start the command with {word}, or "
                "with PYTHON -m and its module. Before that may stand env, srun, uvx or uv run."
            )
    return None


def _split_launcher(command: Sequence[str]) -> tuple[list[str], list[str]]:
    """The launchers with their options, and the rest, which starts with a tool, a Python or a path."""
    if Path(command[0]).stem in (*_ON_OUR_PATH, *_WITH_AN_ENVIRONMENT):
        for k, (before, word) in enumerate(pairwise(command), start=1):
            if word == "-m" and before == "run":  # uv's own short form
                return list(command[:k]), ["python", *command[k:]]
            is_program = _script(word) or re.search(r"(^|/)python[0-9.]*$|^\./|\.(py|sh)$", word)
            is_value = before in _TAKES_A_NAME or re.match(r"[\w-]+=(?!=)", word)
            if is_program and not is_value:
                return list(command[:k]), list(command[k:])
    return [], list(command)


def _script(word: str) -> str | None:
    """The tool whose script this is. uvx takes a version or extras after the name."""
    return _SCRIPTS.get(re.split(r"\[|@|==|\.exe$", Path(word).name)[0])


def _if_it_evaluates(found: ToolCommand) -> ToolCommand | None:
    return found if found.tool == HARNESS or "eval" in found.arguments else None


def _python_of(script: str, launcher: list[str]) -> list[str]:
    """The Python that would run the script, so that the tool may live in an environment of its own."""
    names = [Path(word).stem for word in launcher]
    if set(names) & set(_WITH_AN_ENVIRONMENT) and "/" not in script:
        names_no_package = ("uvx" in names or "tool" in names) and "--from" not in " ".join(launcher)
        package = re.sub(r"^inspect(?![-_])", "inspect-ai", script)
        return [*launcher, *(["--from", package] if names_no_package else []), "python"]
    path = next((word.removeprefix("PATH=") for word in launcher if word.startswith("PATH=")), None)
    if (found := shutil.which(script, path=path)) is None:
        if script not in _SCRIPTS:
            raise InputError(f"There is no program {script}: check the path.")
        return [*launcher, sys.executable]
    return [*launcher, _interpreter(Path(found))]


def _interpreter(script: Path) -> str:
    """The Python that the script's first lines name, or else the one beside it."""
    with contextlib.suppress(OSError, ValueError), script.open("rb") as file:
        if named := re.fullmatch(r'#!"?(/.*/python[0-9.]*)"?\s*', file.readline(4096).decode()):
            return named[1]
        # For a path that is long or has a space, pip writes a shell line: '''exec' "PYTHON" "$0" "$@"
        words = shlex.split(file.readline(4096).decode())
        if len(words) > 1 and words[0] == "exec" and Path(words[1]).is_file():
            return words[1]
    return shutil.which("python", path=script.resolve().parent) or sys.executable


def model_name(command: Sequence[str]) -> str:
    """The tool's name for the model. Else the program and its script: any other word may be a key."""
    tool = find_tool(command)
    keys = _NAMING_ARGUMENTS if tool else ("pretrained", "model")
    patterns = [rf"(?:^|[\s,=]){key}=([^\s,;&]+)" for key in keys]
    if tool and tool.tool == INSPECT:
        patterns.insert(0, r" --model[ =](\S+)")
    for pattern in patterns:
        if named := re.search(pattern, " ".join(command)):
            return without_credentials(named[1])
    command = _split_launcher(command)[1]
    words = [command[0]]
    for before, word in pairwise(command):
        if word != "-m" and before != "-m" and not os.path.isfile(word):  # noqa: PTH113 (a long word is no error)
            break
        words.append(word)
    return " ".join(words)


# Secrets

_HIDDEN = "***"
_SHORTEST_SECRET = 6
_SECRET_NAME = r"(?:key|token|secret|passw(?:or)?d|pwd|credentials?|authorization|auth|cookie|sig(?:nature)?)"
_URL_PARTS = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=[?&])[\w.-]+=[^\s&'\"]+")
_LIKE_A_SECRET = re.compile(
    r"(?P<scheme>\b(?:Bearer|Basic) )[\w.~+/=-]{6,}"  # an Authorization header
    rf"""|(?P<name>{_SECRET_NAME}(?: provided)?\\?["']?\s?[:=]\s?\\?["']?)"""  # a name such as api_key,
    r"""(?!Bearer |Basic )[^\s,;&"'\\]{6,}"""  # and its value
    r"|\b(?:sk|pk|hf|gsk|xai|ghp)[-_][\w*-]{8,}"  # a vendor's prefix
    r"|\b(?=[a-z]*[0-9])(?=[0-9]*[a-z])[a-z0-9]{20,}\b",  # a long run of letters and digits
    re.IGNORECASE,
)


def without_credentials(text: str) -> str:
    """The text without the user, password and query values of any URL in it."""
    return _URL_PARTS.sub(_HIDDEN, text)


class Redactor:
    """Hides secrets in whatever a program says, before that is printed or saved.

    A secret is a value that the command or the environment gives under a name such as `api_key`, a part of a
    URL that may be one, or text that is shaped like a key. We cannot know what the arguments of a user's own
    program mean, so each is taken for a secret unless it is an option, a file, or among the `public` words.
    """

    def __init__(self, command: Sequence[str], public: Iterable[str] = ()) -> None:
        line = "\n".join(command)
        named = rf"""{_SECRET_NAME}s?["']?(?:\n|\s?[:=]\s?)["']?(?:Bearer |Basic )?([^\s,&"'}}]+)"""
        secrets = set(re.findall(named, line, re.IGNORECASE))
        for part in _URL_PARTS.findall(line):
            secrets.update([part, re.split("[:=]", part, maxsplit=1)[-1]])
        if not find_tool(command):
            values = (word.partition("=")[2] if word.startswith("-") else word for word in command[1:])
            parts = (part for value in values for part in (value, value.partition("=")[2]))
            secrets.update(part for part in parts if not os.path.exists(part))  # noqa: PTH110
        is_secret = re.compile(rf"{_SECRET_NAME}S?(_|$)", re.IGNORECASE).search
        secrets.update(value for name, value in os.environ.items() if is_secret(name) and "PWD" not in name)
        shown = " ".join(public)
        kept = [one for one in secrets if len(one) >= _SHORTEST_SECRET and one not in shown]
        self._secrets = sorted(kept, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, _HIDDEN)
        text = without_credentials(text)
        return _LIKE_A_SECRET.sub(lambda found: (found["scheme"] or found["name"] or "") + _HIDDEN, text)
