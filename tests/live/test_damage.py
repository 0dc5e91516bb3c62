"""Whatever is in a saved test, a reply or a form gives a result or a clear refusal. Seeded, and quick."""

import json
import random
from pathlib import Path
from types import SimpleNamespace

import pytest

from irtbench import InputError
from irtbench.sampling.random_forms import random_form
from irtbench.tool.live.form_file import form_json, form_table, read_form
from irtbench.tool.live.program import NoAnswer, Program
from irtbench.tool.live.saved_test import Answer, Event, Question, SavedTest, open_test

ODD = [None, True, -1, 2, 0.5, 10**400, float("nan"), "", "x", "\ud800", [], [[]], {}, {"item": []}]


def damaged(content, rng):
    """JSON with one value replaced or removed, or bytes that were cut, flipped or doubled."""
    if rng.random() < 0.6 and content.startswith((b"{", b"[")):
        whole = json.loads(content)
        parent = whole
        while True:
            key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if not isinstance(parent[key], dict | list) or not parent[key] or rng.random() < 0.2:
                break
            parent = parent[key]
        parent[key] = rng.choice(ODD)
        if rng.random() < 0.2:
            del parent[key]
        return json.dumps(whole).encode()
    start = rng.randrange(len(content))
    end = start + rng.choice([1, 1, 10, len(content)])
    return content[:start] + rng.choice([b"", rng.randbytes(1), content[start:end] * 2]) + content[end:]


def test_saved_tests(tmp_path):
    def opened():
        new = SavedTest.blank("m", "c", {"name": "b"})
        return open_test(tmp_path / "test.json", new, stem="cat", seed=None, named=False, reopen=False)[0]

    sound = opened()
    sound.answers = [Answer(item=str(k), correct=one, cost=1) for k, one in enumerate([True, 0.5, None])]
    sound.events = [Event(kind, one.item) for one in sound.answers for kind in ("draw", "record")]
    sound.write()
    content, rng, refused = sound.path.read_bytes(), random.Random(0), 0
    for _ in range(600):
        sound.path.write_bytes(damaged(content, rng))
        try:
            saved = opened()
        except InputError as error:
            refused += 1
            assert "test.json" in str(error)
        else:
            assert all(one.correct is None or 0 <= one.correct <= 1 for one in saved.answers)
            saved.write()
    assert 300 < refused < 600


@pytest.mark.parametrize("partial_credit", [False, True])
def test_replies(partial_credit):
    rng, answered = random.Random(0), 0
    for _ in range(1500):
        line = damaged(b'{"item": "7", "correct": true, "error": null, "text": "a"}', rng)
        program = Program(["model"], str, partial_credit=partial_credit)
        process = SimpleNamespace(receive=lambda _, line=line: line, send=len, wait=lambda _: 0)
        program.start = lambda process=process: process
        try:
            answer = program.ask(Question("7"), {})
        except NoAnswer as problem:
            assert str(problem).encode()
        else:
            answered += 1
            assert answer["correct"] == json.loads(line)["correct"] and 0 <= answer["correct"] <= 1
    assert 100 < answered < 1000


@pytest.mark.parametrize("name", ["form.csv", "form.json"])
def test_a_form_is_read_right_or_refused(tmp_path, name):
    ids = [f"q{k}" for k in range(30)]
    table, path = form_table(random_form(ids, 5), ids, 0), Path(tmp_path, name)
    content = (table.to_csv() if name == "form.csv" else form_json(table)).encode()
    rng, refused = random.Random(0), 0
    for _ in range(150):
        path.write_bytes(damaged(content, rng))
        try:
            form = read_form(path, None)
        except InputError:
            refused += 1
        else:
            assert (list(form.draws.index), form.n_benchmark) == (list(table.index), 30)
            assert list(form.draws["probability"]) == pytest.approx(list(table["probability"]), rel=1e-3)
    assert 50 < refused < 150
