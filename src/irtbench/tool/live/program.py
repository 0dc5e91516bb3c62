"""A model behind another program: one JSON line to its standard input, one back from its standard output.

A `Process` is the running child, a `Program` asks it questions and checks its replies, and a `Pool` holds
the copies of each model's program.
"""

import contextlib
import io
import json
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Self, cast

from irtbench.errors import InputError
from irtbench.tool.live.benchmark import Task
from irtbench.tool.live.saved_test import Question

_LONGEST_REPLY = 1 << 28  # a worker's first line lists a whole task
_LONGEST_MESSAGE = 1 << 16
_ENDING_SIGNALS = ("SIGTERM", "SIGHUP", "SIGQUIT")
# Ends the child's process group once its own input closes. That input is a pipe from irtbench, which the
# system closes however irtbench ends, SIGKILL included. Its output is the reading end of the child's standard
# error, which it drains so that the child can still write while it cleans up.
_WATCHDOG = """read -r _; exec 3<&1; cat <&3 >/dev/null & kill -s TERM -- "-$1" || exit; n=$2
while [ "$n" -gt 0 ]; do sleep 1; kill -s 0 -- "-$1" || exit; n=$((n - 1)); done; kill -s KILL -- "-$1" """


class NoAnswer(Exception):
    """The model gave nothing that can be scored. The message says what happened instead.

    Attributes:
        cost: what the failed try cost, if the program said.
        retry_after: the seconds after which a rate limit ends, if that was the cause.
    """

    def __init__(self, problem: str, cost: float | None = None, retry_after: float | None = None) -> None:
        super().__init__(problem)
        self.cost = cost
        self.retry_after = retry_after


class Process:
    """A child that exchanges lines with us, and never outlives us.

    It runs in a session of its own, so that ending it ends a wrapper script's children too.
    """

    def __init__(self, command: Sequence[str], redact: Callable[[str], str], seconds_to_exit: int) -> None:
        self.seconds_to_exit = seconds_to_exit
        try:
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
                env=os.environ | {"PYTHONUNBUFFERED": "1"},
            )
        except OSError as error:
            start, space, _ = command[0].partition(" ")  # A whole line in quotes may hold a key.
            raise InputError(
                f"Cannot run {start + '...' * bool(space)!r}: {error.strerror}. "
                "Give the program and its arguments as separate words after --, as in: -- python model.py"
            ) from None
        # Buffered here and not by Popen, so that `kill` can close the pipe under a thread that is reading it.
        self._replies = io.BufferedReader(cast(io.RawIOBase, self._child.stdout))
        self._watchdog = None
        if sys.platform != "win32":
            self._watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG, "irtbench-watchdog", str(self._child.pid), str(seconds_to_exit)],
                stdin=subprocess.PIPE,
                stdout=self._child.stderr,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._relay = threading.Thread(target=self._relay_messages, args=(redact,), daemon=True)
        self._relay.start()

    def _relay_messages(self, redact: Callable[[str], str]) -> None:
        assert self._child.stderr
        with io.TextIOWrapper(self._child.stderr, errors="replace", newline="") as messages:
            while line := messages.readline(_LONGEST_MESSAGE):
                with contextlib.suppress(OSError, ValueError, AttributeError):  # Ours may be closed.
                    sys.stderr.write(redact(line))
                    sys.stderr.flush()

    def send(self, line: bytes) -> None:
        assert self._child.stdin
        with contextlib.suppress(OSError, ValueError):  # Reading finds out that it has ended, and how.
            self._child.stdin.write(line + b"\n")

    def receive(self, timeout: float | None) -> bytes | None:
        """The next line that is not blank: empty at the end of the output, and None if time runs out."""
        found: list[bytes] = []

        def read() -> None:
            line = b""
            with contextlib.suppress(OSError, ValueError):  # `kill` closes the pipe.
                while (line := self._replies.readline(_LONGEST_REPLY)).isspace():
                    pass
            found.append(line)

        # A pipe cannot be read with a timeout on every platform.
        reader = threading.Thread(target=read, daemon=True)
        reader.start()
        reader.join(timeout)
        return found[0] if found else None

    def wait(self, seconds: float) -> int | None:
        """The exit status, or None if it still runs after `seconds`."""
        try:
            return self._child.wait(seconds)
        except subprocess.TimeoutExpired:
            return None

    def ask_to_end(self, *, is_idle: bool) -> None:
        """An idle one is told by the end of its input. SIGTERM lets a busy agent remove its containers."""
        assert self._child.stdin
        with contextlib.suppress(OSError):
            self._child.stdin.close() if is_idle else self._signal(signal.SIGTERM)

    def kill(self) -> None:
        """End it and its children now, and release its pipes."""
        assert self._child.stdout
        self._signal(getattr(signal, "SIGKILL", signal.SIGTERM))
        self._child.wait()
        self.ask_to_end(is_idle=True)
        self._child.stdout.close()
        self._relay.join(timeout=1)
        if self._watchdog:
            self._watchdog.kill()
            self._watchdog.communicate()

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self._child.kill()
            else:
                os.killpg(self._child.pid, number)


@dataclass(eq=False, repr=False)  # The command may hold a key.
class Program:
    """Starts `command` at the first question, and again whenever it has died or fallen out of step.

    One thread at a time may ask. Any thread may `release` it.

    Attributes:
        redact: hides the secrets in whatever the program says.
        timeout: the seconds to wait for an answer, or 0 for no limit.
        partial_credit: accept scores between 0 and 1.
        protocol: what is known so far of how the answers are obtained.
    """

    command: list[str]
    redact: Callable[[str], str]
    timeout: float = 0
    partial_credit: bool = True
    protocol: dict[str, Any] = field(default_factory=dict)

    tool = "The program"
    seconds_to_exit = 5

    def __post_init__(self) -> None:
        self._process: Process | None = None
        self._is_closed = False
        self._lock = threading.Lock()

    def start(self) -> Process:
        """Have the program running, so that the next question reaches it."""
        with self._lock:
            if self._is_closed:
                raise NoAnswer("the test is over")
            if self._process is not None:
                return self._process
            process = self._process = Process(self.command, self.redact, self.seconds_to_exit)
        self._await_start(process)
        return process

    def load_task(self) -> Task | None:
        """What the harness or Inspect says of its task. Any other program says nothing."""
        return None

    def ask(self, question: Question, context: dict[str, Any]) -> dict[str, Any]:
        """The fields of the answer: `correct`, and perhaps `cost`. `context` is for the tools' workers."""
        epoch = {"epoch": question.epoch} if context.get("epochs", 1) > 1 else {}
        reply = self._exchange({"item": question.item, **epoch})
        score = reply.get("correct")
        is_share = isinstance(score, float) and 0 < score < 1
        if score in (0, 1) or is_share and self.partial_credit:
            return {"correct": score, "cost": reply.get("cost")}
        allowed = ", or a number from 0 to 1" if self.partial_credit else " under this preset"
        problem = f'"correct" must be true or false{allowed}, but the reply is {self._quoted(reply)}'
        raise NoAnswer(problem, reply.get("cost"))

    def _await_start(self, process: Process) -> None:
        """Nothing to wait for: a plain program's start counts towards its first item."""

    def release(self, *, for_good: bool) -> list[Process]:
        """Hand over the running process, if there is one, to whoever will end it."""
        with self._lock:
            self._is_closed |= for_good
            process, self._process = self._process, None
        return [] if process is None else [process]

    def _exchange(self, request: dict[str, Any]) -> dict[str, Any]:
        process = self.start()
        process.send(json.dumps(request).encode())
        try:
            reply = self._receive(process, self.timeout or None)
            if str(reply.get("item")) != request["item"]:
                raise NoAnswer(f'the reply must repeat the "item" asked, but is {self._quoted(reply)}')
        except NoAnswer:
            # Whatever it says next could be taken for the answer to another item.
            _end(self.release(for_good=False), idle=[])
            raise
        cost = reply.get("cost")
        if cost is not None and not (type(cost) in (int, float) and 0 <= cost < sys.float_info.max):
            raise NoAnswer(f'"cost" must be a number from 0, but the reply is {self._quoted(reply)}')
        if reply.get("error"):
            problem = f"the program reported {self.redact(str(reply['error']))[:300]!r}"
            raise NoAnswer(problem, cost, _seconds_to_wait(reply.get("retry_after")))
        return reply

    def _receive(self, process: Process, timeout: float | None) -> dict[str, Any]:
        """The process's next line, as a JSON object."""
        line = process.receive(timeout)
        if line is None:
            raise NoAnswer(f"no reply within {timeout:g} s (see --timeout)")
        if not line:
            if (status := process.wait(Program.seconds_to_exit)) is None:
                raise NoAnswer("the program closed its standard output")
            raise NoAnswer(f"the program ended with status {status} before it replied")
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(reply := json.loads(line), dict):
                return reply
        # Redacted before it is cut, so that no part of a key is left.
        start = self.redact(line[:_LONGEST_MESSAGE].decode(errors="replace").strip())[:80]
        raise NoAnswer(
            f"the reply {start!r} is not a JSON object on one line (anything else belongs on standard error)"
        )

    def _quoted(self, reply: dict[str, Any]) -> str:
        return self.redact(json.dumps(reply)[:_LONGEST_MESSAGE])[:200]


def _seconds_to_wait(retry_after: Any) -> float | None:
    """HTTP's Retry-After, which is a number of seconds or a date (RFC 9110, section 10.2.3)."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        return max(seconds, 0) if math.isfinite(seconds := float(retry_after)) else None
    with contextlib.suppress(TypeError, ValueError):
        return max((parsedate_to_datetime(str(retry_after)) - datetime.now(UTC)).total_seconds(), 0)
    return None


class Pool:
    """The copies of each model's program, made as they are needed.

    Leaving the `with` block ends them all. Inside it, a scheduler's SIGTERM and a closed terminal's SIGHUP
    raise KeyboardInterrupt as Ctrl-C does, unless they are ignored, as under `nohup`.

    Attributes:
        busy: the questions being asked, and the copy that has each.
    """

    def __init__(self, make_program: Callable[[str | None], Program]) -> None:
        self.busy: dict[Question, Program] = {}
        self._idle: dict[str | None, list[Program]] = defaultdict(list)
        self._make_program = make_program

    def idle(self, model: str | None) -> Program:
        """The copy that will get the model's next question."""
        if not self._idle[model]:
            self._idle[model].append(self._make_program(model))
        return self._idle[model][-1]

    def take(self, question: Question) -> Program:
        self.busy[question] = self.idle(question.model)
        return self._idle[question.model].pop()

    def give_back(self, question: Question) -> Program:
        self._idle[question.model].append(self.busy[question])
        return self.busy.pop(question)

    def keep_only(self, models: Collection[str]) -> None:
        """End the idle programs of other models, which may hold a GPU."""
        _end([], self._release_idle(self._idle.keys() - models))

    def _release_idle(self, models: Collection[str | None]) -> list[Process]:
        programs = [program for model in models for program in self._idle.pop(model)]
        return [process for program in programs for process in program.release(for_good=True)]

    def __enter__(self) -> Self:
        numbers = [getattr(signal, name) for name in _ENDING_SIGNALS if hasattr(signal, name)]
        heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
        self._handlers = {number: signal.signal(number, signal.default_int_handler) for number in heeded}
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: object) -> None:
        busy = [process for program in self.busy.values() for process in program.release(for_good=True)]
        idle = self._release_idle(list(self._idle))
        if isinstance(error, KeyboardInterrupt):  # An idle one may be loading its model.
            busy, idle = busy + idle, []
        try:
            _end(busy, idle)
        finally:
            for number, handler in self._handlers.items():
                signal.signal(number, handler)


def _end(busy: list[Process], idle: list[Process]) -> None:
    """Give them all their time to exit at once, and then kill them. A second Ctrl-C ends the wait."""
    start = time.monotonic()
    try:
        for process in busy + idle:
            process.ask_to_end(is_idle=process in idle)
        for process in busy + idle:
            process.wait(max(start + process.seconds_to_exit - time.monotonic(), 0))
    finally:
        for process in busy + idle:
            process.kill()
