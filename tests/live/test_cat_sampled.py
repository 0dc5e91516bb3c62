"""`irtbench cat` for accuracy, a difference and a gate, with real programs at the other end of the pipes."""

import json
import os
import shutil
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from irtbench import AccuracyTest, GateTest

MODEL = [sys.executable, "-S", str(Path(__file__).with_name("scripted_model.py"))]
IDS = [f"q{k}" for k in range(120)]
TRUTH = pd.Series({item: float(zlib.crc32(item.encode()) % 5 < 3) for item in IDS})
CAT = ["cat", "--out", "test.json", "--format", "json", "--seed", "0"]
FIXED = ["--bank", "bank", "--margin", "0", "--max-items", "30"]
ESTIMATE = ["full_accuracy", "full_accuracy_low", "full_accuracy_high"]


@pytest.fixture
def bank(make_bank):
    return make_bank(IDS[:100], excluded=pd.DataFrame({"reason": "flat", "accuracy": 0.5}, index=IDS[100:]))


@pytest.fixture
def cat(irtbench, bank):
    def call(*options, faults=None, command=MODEL):
        Path("faults.json").write_text(json.dumps(faults or {}))
        return irtbench(*CAT, *options, "--", *command)

    return call


def asked():
    return (
        list(map(json.loads, Path("asked.txt").read_text().splitlines()))
        if Path("asked.txt").exists()
        else []
    )


def saved():
    return json.loads(Path("test.json").read_text())


def draws():
    return [item for kind, item, *_ in saved()["events"] if kind == "draw"]


def estimate(row):
    return [row[name] for name in ESTIMATE]


def in_python(benchmark, **settings):
    test = AccuracyTest(benchmark, **settings)
    while not test.done:
        item = test.next_item()
        test.record(item, TRUTH[item])
    return test


def test_it_gives_the_same_test_as_the_library(cat, bank):
    outcome = cat("--bank", "bank", "--margin", 12, "--seed", 4, "--trace", "trace.csv")
    test = in_python(bank, margin=0.12, seed=4)
    (row,) = outcome.rows
    assert asked() == list(test.trace["item"]) and set(asked()) & set(IDS[100:])
    assert estimate(row) == pytest.approx([test.accuracy, *test.accuracy_interval])
    assert (row["stop_reason"], row["accuracy_basis"]) == ("margin reached", "random sample")
    assert list(pd.read_csv("trace.csv")["probability"]) == pytest.approx(list(test.trace["probability"]))
    assert (row["theta"], row["low"], row["high"]) == pytest.approx((test.theta, *test.interval))
    assert outcome.err.count("  accuracy ") == len(asked())


def test_it_samples_to_three_points_by_default(cat, bank):
    (row,) = cat("--bank", "bank").rows
    assert estimate(row) == pytest.approx([(test := in_python(bank)).accuracy, *test.accuracy_interval])
    assert max(abs(limit - test.accuracy) for limit in test.accuracy_interval) <= 0.03


def test_an_ability_test_carries_on_as_one_of_accuracy(cat):
    (ability,) = cat("--bank", "bank", "--max-items", 20, "--se", 0).rows
    (accuracy,) = cat(*FIXED).rows
    assert list(accuracy) == list(ability) and len(asked()) == len(set(asked())) == 30
    assert cat(*FIXED, "--max-items", 35).rows[0]["n_items"] == len(set(asked())) == 35


def test_an_interrupt_while_an_answer_is_counted_does_not_lose_it(cat, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(AccuracyTest, "record", interrupted)
        assert cat(*FIXED).status == 130
    assert [one["item"] for one in saved()["answers"]] == asked() != []
    assert cat(*FIXED).rows[0]["n_items"] == len(asked()) == 30


def test_the_exposure_cap_limits_a_test(cat):
    assert cat("--bank", "bank", "--max-exposure", 0.25).rows[0]["n_items"] == 30


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(IDS),
        "\ufeff" + " \r\n".join(IDS[::-1]) + "\r\n\r\n",
        "n;instance_id\n" + "".join(f"1;{k}\n" for k in IDS),
    ],
    ids=["plain", "windows", "table"],
)
def test_a_list_of_ids_stands_in_for_a_bank(cat, text):
    Path("ids.txt").write_bytes(text.encode())
    (row,) = cat("--ids", "ids.txt", "--margin", 0, "--max-items", 25).rows
    assert row["full_accuracy"] == pytest.approx(in_python(IDS, margin=None, max_items=25).accuracy)
    assert (row["n_items"], row["theta"]) == (25, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--margin", 3], "--ids FILE"),
        (["--se", 0.2], "--bank BANK"),
        (["--bank", "bank", "--within", 2], "needs --baseline"),
        (["--bank", "bank", "--margin", 0], "--max-items"),
        (["--margin", 3, "--ids", "twice.txt"], "line 3 repeats the item 'a'"),
        (["--margin", 3, "--ids", "absent.txt"], "not a file"),
        (["--margin", 3, "--ids", "header.csv"], "no item ids"),
    ],
)
def test_refusals(cat, options, message):
    Path("header.csv").write_text("item,topic\n")
    Path("twice.txt").write_text("a\nb\na\n")
    outcome = cat(*options)
    assert outcome.status == 2 and message in outcome.err and not asked()


def test_a_finished_test_is_refused_and_a_tighter_margin_carries_on(cat, bank):
    cat("--bank", "bank", "--margin", 15)
    (tight,) = cat("--bank", "bank", "--margin", 8).rows
    assert asked() == list(in_python(bank, margin=0.08).trace["item"])
    assert saved()["result"][0]["full_accuracy"] == pytest.approx(tight["full_accuracy"])
    before = Path("test.json").read_bytes()
    for options in (
        ["--margin", 8],
        ["--margin", 15],
        ["--margin", 5, "--seed", 1],
        ["--margin", 8, "--retry-skipped"],
    ):
        outcome = cat("--bank", "bank", *options)
        assert (outcome.status, outcome.out) == (2, "") and "another --out" in outcome.err
    assert Path("test.json").read_bytes() == before and len(asked()) == tight["n_items"]


def test_a_finished_test_is_refused_after_its_bank_is_refitted(cat, bank):
    cat("--bank", "bank", "--margin", 15)
    replace(bank, items=bank.items.assign(b=-bank.items["b"])).save("refitted")
    assert "nothing left to ask" in cat("--bank", "refitted", "--margin", 15).err


def test_with_no_out_each_run_is_a_new_measurement_with_a_seed_of_its_own(irtbench, bank):
    def run(*options, faults):
        Path("faults.json").write_text(json.dumps(faults))
        return irtbench("cat", *FIXED, "--format", "json", *options, "--", *MODEL)

    wrong = {"always": '{"item": "ITEM", "correct": false}'}
    first, second = run(faults={}), run(faults=wrong)
    assert second.rows[0]["full_accuracy"] < 0.2 < first.rows[0]["full_accuracy"]
    seeds = [outcome.rows[0]["seed"] for outcome in (first, second)]
    assert seeds[0] != seeds[1] and f"seed {seeds[1]}" in second.err
    assert {json.loads(path.read_text())["settings"]["seed"] for path in Path().glob("cat-*.json")} == set(
        seeds
    )
    assert run("--seed", seeds[0], faults={}).rows == first.rows

    assert run(faults=dict.fromkeys(range(101, 104), "crash")).status == 2
    assert "with 10 saved" in run(faults={}).err and len(list(Path().glob("cat-*.json"))) == 4


def test_partial_credit_counts_except_under_a_preset(cat):
    reply = {"always": '{"item": "ITEM", "correct": 0.25}'}
    (row,) = cat("--bank", "bank", "--margin", 0, "--max-items", 120, faults=reply).rows
    assert estimate(row) == pytest.approx([0.25] * 3)
    assert "partial credit" in cat("--bank", "bank", "--preset", "atlas").err


def test_a_retried_item_may_have_been_wrong_unless_it_was_an_outage(cat):
    whole = ["--bank", "bank", "--margin", 0, "--max-items", 120]
    right = list(TRUTH.index[TRUTH == 1][:2])
    (skipped,) = cat(*whole, faults={f"item {item}": "crash" for item in right}).rows
    assert (skipped["n_items"], skipped["n_skipped"], len(asked())) == (118, 2, 120)
    (mended,) = cat(*whole, "--retry-skipped").rows
    assert sorted(asked()[120:]) == right and mended["n_skipped"] == 0
    assert estimate(mended) == pytest.approx([TRUTH.mean(), TRUTH.mean() - 2 / 120, TRUTH.mean()])

    outage = dict.fromkeys(range(130, 140), "crash")
    assert cat(*whole, "--out", "other.json", faults=outage).status == 2
    assert estimate(cat(*whole, "--out", "other.json").rows[0]) == pytest.approx([TRUTH.mean()] * 3)


def test_items_that_always_fail_pause_the_test_only_once(cat, bank):
    first = AccuracyTest(bank)
    broken = {}
    for _ in range(3):
        broken[f"item {first.next_item()}"] = "crash"
        first.skip(first.next_item())
    assert cat(*FIXED, faults=broken).status == 2
    assert cat(*FIXED, faults=broken).rows[0]["n_skipped"] == 3


def test_where_items_often_fail_three_in_a_row_are_no_outage(cat):
    failing = dict.fromkeys([2, 5, 6, 9, 12, 13, 14], '{"item": "ITEM", "error": "lost its way"}')
    assert cat(*FIXED, faults=failing).rows[0]["n_skipped"] == 7


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
def test_time_outs_that_end_together_do_not_pause_the_test(cat, bank):
    # The first eight are drawn at once. Three of them hang, and so are the last to end, one after another.
    slow = "|".join(f'*\\"{item}\\"*' for item in AccuracyTest(bank).next_items(8)[:6:2])
    reply = r'echo "${r%?}, \"correct\": 1}"'
    script = f"while read -r r; do case $r in {slow}) sleep 600;; esac; {reply}; done"
    (row,) = cat(*FIXED, "--parallel", 8, "--timeout", 2, command=["sh", "-c", script]).rows
    assert row["n_skipped"] >= 3 and row["n_items"] + row["n_skipped"] == 30


def test_a_rate_limit_is_waited_out(cat):
    limited = {3: '{"item": "ITEM", "error": "429", "retry_after": 0.3}'}
    limited[5] = '{"item": "ITEM", "error": "429", "retry_after": "Wed, 21 Oct 2015 07:28:00 GMT"}'
    outcome = cat(*FIXED, faults=limited)
    assert (outcome.rows[0]["n_skipped"], len(asked()), outcome.err.count("Rate limit")) == (0, 32, 2)


def test_epochs_ask_every_item_once_before_any_twice(cat):
    Path("ids.txt").write_text("\n".join(IDS[:10]))
    reply = "json.dumps(q | {'correct': q['epoch'] == 1})"
    script = f"import json, sys\nfor q in map(json.loads, sys.stdin): print({reply})"
    options = ["--ids", "ids.txt", "--epochs", 4, "--margin", 0, "--parallel", 3]
    cat(*options, "--max-items", 15, command=[sys.executable, "-S", "-c", script])
    (row,) = cat(*options, "--max-items", 40, command=[sys.executable, "-S", "-c", script]).rows
    assert all(sorted(draws()[k : k + 10]) == IDS[:10] for k in range(0, 40, 10))
    assert (row["n_items"], row["full_accuracy"]) == (40, pytest.approx(0.25))


def test_an_outage_across_two_epochs_is_made_good(cat):
    Path("ids.txt").write_text("\n".join(IDS[:2]))
    options = ["--ids", "ids.txt", "--epochs", 5, "--margin", 0, "--max-items", 10]
    assert cat(*options, faults=dict.fromkeys((3, 4, 5), "crash")).status == 2
    (row,) = cat(*options).rows
    assert (row["n_items"], row["n_skipped"], len(asked())) == (10, 0, 13)


def test_costs_are_summed_and_a_budget_stops_the_test(cat):
    paid = {
        "always": '{"item": "ITEM", "correct": true, "cost": 0.5}',
        2: '{"item": "ITEM", "error": "x", "cost": 1}',
    }
    (row,) = cat("--bank", "bank", "--budget", 10, faults=paid).rows
    assert (row["stop_reason"], row["cost"]) == ("budget spent", 1 + 0.5 * row["n_items"]) and 9 <= row[
        "cost"
    ] <= 10
    (more,) = cat("--bank", "bank", "--budget", 20, "--retry-skipped", faults=paid).rows
    assert 19 <= more["cost"] == 0.5 * len(asked()) + 0.5 <= 20
    (other,) = cat("--bank", "bank", "--budget", 25, "--se", 0.01, faults=paid).rows
    assert 23.5 <= other["cost"] <= 25
    assert '"cost"' in cat("--bank", "bank", "--budget", 10, "--out", "other.json").err
    mended = cat("--bank", "bank", "--budget", 10, "--out", "other.json", faults=paid)
    assert "with 5 saved" in mended.err and mended.rows[0]["stop_reason"] == "budget spent"


def test_a_resumed_budget_rests_on_the_saved_costs_too(cat):
    paid = {"always": '{"item": "ITEM", "correct": true, "cost": 1}'}
    cat("--bank", "bank", "--budget", 10, faults=paid)
    first_is_free = paid | {11: '{"item": "ITEM", "correct": true}'}
    (row,) = cat("--bank", "bank", "--budget", 20, "--se", 0.01, faults=first_is_free).rows
    assert (row["cost"], row["n_items"]) == (20, 21)


def test_a_plan_runs_and_writes_nothing(cat, irtbench):
    (wide,) = cat("--bank", "bank", "--margin", 12, "--plan").rows
    (tight,) = irtbench("cat", "--bank", "bank", "--plan", "--format", "json").rows
    assert wide["items_low"] <= wide["items"] <= wide["items_high"] and wide["items"] < tight["items"] <= 120
    assert not asked() and not Path("test.json").exists()


@pytest.mark.parametrize("parallel", [1, 4])
def test_an_outage_pauses_the_test_and_its_items_are_asked_again(cat, parallel):
    down = dict.fromkeys(range(9, 99), '{"item": "ITEM", "error": "down"}')
    paused = cat(*FIXED, "--parallel", parallel, faults=down)
    assert paused.status == 2 and "paused" in paused.err
    before = draws()
    (row,) = cat(*FIXED, "--parallel", parallel).rows
    assert draws()[: len(before)] == before and row["n_items"] + row["n_skipped"] == 30
    # A slow copy may fail on an item that was asked before the last answered one, which is then a skip.
    assert row["n_skipped"] < parallel


def test_parallel_answers_retrace_to_the_same_result(cat):
    rows = cat(*FIXED, "--parallel", 4, "--exposure-log", "seen.jsonl").rows
    assert [kind for kind, _ in saved()["events"][:5]] == ["draw"] * 4 + ["record"]
    assert sorted(asked()) == sorted(draws()) == sorted(pd.read_json("seen.jsonl", lines=True)["item"])
    Path("test.json").write_text(json.dumps(saved() | {"result": None}))  # as if killed before the result
    assert cat(*FIXED).rows == rows and len(asked()) == 30


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
def test_a_slow_item_holds_the_test_back_and_survives_a_kill(cat, bank, start, wait_for):
    slow = AccuracyTest(bank).next_item()
    Path("faults.json").write_text(json.dumps({f"item {slow}": "hang"}))
    options = ["--bank", "bank", "--margin", "40", "--min-items", "2"]
    first = start([sys.executable, "-m", "irtbench", *CAT, *options, "--parallel", "3", "--", *MODEL])
    wait_for(Path("hanging.json").exists, first)
    wait_for(lambda: len(saved()["answers"]) == 14, first)
    first.kill()
    first.wait()
    before = draws()
    # The quick answers alone would have reached this margin.
    assert len(before) == len(asked()) == 15 and before[0] == slow

    (row,) = cat(*options).rows

    assert asked()[15:] == [slow] and draws() == before and row["n_items"] == 15


def write_baselines():
    worse = TRUTH.mask(pd.Series(range(120), IDS) % 3 == 0, 0.0)
    pd.DataFrame({"same": TRUTH, "worse": worse}).T.rename_axis("model").to_csv("runs.csv")
    return worse


@pytest.mark.parametrize("with_bank", [False, True])
def test_the_difference_from_a_baseline(cat, bank, with_bank):
    worse = write_baselines()
    options = ["--margin", 8, "--baseline", "runs.csv", *["--bank", "bank"] * with_bank]
    assert "--baseline-model from 'same', 'worse'" in cat(*options).err
    outcome = cat(*options, "--baseline-model", "worse")
    test = in_python(bank if with_bank else IDS, margin=0.08, baseline=worse)
    (row,) = outcome.rows
    limits = row["difference_low"], row["difference_high"]
    assert (row["difference"], *limits) == pytest.approx((test.difference, *test.difference_interval))
    assert 0 < limits[0] < TRUTH.mean() - worse.mean() < limits[1]
    assert row["baseline_accuracy"] == pytest.approx(worse.mean())
    assert "better than 'worse'" in outcome.err


def test_an_equal_baseline_shows_no_difference_in_fewer_items(cat):
    write_baselines()
    outcome = cat("--margin", 8, "--baseline", "runs.csv", "--baseline-model", "same")
    assert "No difference is shown" in outcome.err
    assert outcome.rows[0]["n_items"] < in_python(IDS, margin=0.08).n_items


@pytest.mark.parametrize(
    ("baseline", "options", "status", "verdict"),
    [
        ("worse", [], 0, "pass"),
        ("perfect", [], 3, "fail"),
        ("perfect", ["--lower-is-better"], 0, "pass"),
        ("same", ["--max-items", 12], 3, "undecided"),
    ],
)
def test_the_gate(cat, baseline, options, status, verdict):
    runs = {"same": TRUTH, "worse": write_baselines(), "perfect": TRUTH * 0 + 1}
    runs[baseline].rename(baseline).to_frame().T.rename_axis("model").to_csv("run.csv")
    outcome = cat("--baseline", "run.csv", "--within", 2, "--parallel", 2, *options)
    (row,) = json.loads(outcome.out)
    assert (outcome.status, row["verdict"], row["passed"]) == (status, verdict, status == 0)
    assert row["n_items"] < 120 and "  difference " in outcome.err


def test_a_gate_resumes_as_the_librarys_and_allows_for_what_the_baseline_lacks(cat, bank):
    worse = write_baselines().drop(IDS[:3])
    worse.rename("old").to_frame().T.rename_axis("model").to_csv("run.csv")
    options = ["--bank", "bank", "--baseline", "run.csv", "--within", 5]
    assert cat(*options, faults=dict.fromkeys((4, 5, 6), "crash")).status == 2
    outcome = cat(*options)
    assert outcome.rows[0]["passed"] and "no score on 3 items" in outcome.err
    (row,) = cat(*options, "--out", "clean.json").rows
    gate = GateTest(worse, bank=bank, within=0.05).run(TRUTH.get)
    assert (row["n_items"], row["difference"]) == (gate.n_items, pytest.approx(gate.difference))
    assert cat(*options).status == 2


@pytest.mark.parametrize(
    ("case", "status"), [("lower-is-better/acme__wren", 3), ("lower-is-better/acme__lark", 0)]
)
def test_a_gate_takes_its_direction_from_the_baselines_log(cat, root, case, status):
    # Attacks succeed on wren 2 times in 20, and on lark 12. On this model they do so every time, or never.
    reply = {"always": f'{{"item": "ITEM", "correct": {int(status == 3)}}}'}
    assert (
        cat("--baseline", root / "tests/readers/cases" / case, "--within", 2, faults=reply).status == status
    )


def test_a_gate_refuses_a_baseline_that_it_could_not_be_true_to(cat, root):
    cat(*FIXED, "--out", "short.json")
    assert "it is a short test" in cat("--baseline", "short.json", "--within", 2).err
    clustered = root / "tests/readers/cases/declared-clusters/wren.json"
    outcome = cat("--baseline", clustered, "--within", 2)
    assert outcome.status == 2 and "clusters" in outcome.err


def test_the_banks_weights_and_direction_are_used(cat, make_bank):
    weights = pd.Series([10.0] * 10 + [1.0] * 110, IDS)
    make_bank(IDS, weights=weights / weights.sum(), higher_is_better=False)
    write_baselines()
    outcome = cat(
        "--bank",
        "bank",
        "--margin",
        0,
        "--max-items",
        120,
        "--baseline",
        "runs.csv",
        "--baseline-model",
        "worse",
    )
    assert outcome.rows[0]["full_accuracy"] == pytest.approx((TRUTH * weights).sum() / weights.sum())
    assert "is worse than 'worse'" in outcome.err


@pytest.fixture
def released(irtbench):
    """Runs `sh model.sh` beside the tests that release 84d6b46 saved of it. Those files are frozen."""
    here = Path(__file__).parent
    shutil.copytree(here / "released", ".", dirs_exist_ok=True)
    shutil.copy(here.parent / "released/model.sh", ".")
    Path("ids.txt").write_text("\n".join(map(str, range(120))))
    return lambda *options: irtbench("cat", "--format", "json", *options, "--", "sh", "model.sh")


@pytest.mark.parametrize(
    ("name", "options", "more"),
    [
        ("cat-108b860d.json", ["--ids", "ids.txt", "--margin", 12], ["--margin", 8]),
        ("cat-94ccb96e.json", ["--bank", "arc", "--se", 0.3], ["--se", 0.2, "--max-items", 50]),
    ],
)
def test_a_test_that_a_release_finished_is_kept_or_carried_on(released, name, options, more):
    before = Path(name).read_text()
    assert f"{name} is kept" in released(*options, "--max-items", 35).err
    assert "nothing left to ask" in released(*options, "--out", name).err
    assert Path(name).read_text() == before
    (row,) = released(*options, *more, "--out", name).rows
    old, new = json.loads(before)["answers"], json.loads(Path(name).read_text())["answers"]
    assert new[: len(old)] == old and row["n_items"] == len(new) > len(old)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("paused.json", ["--ids", "ids.txt", "--margin", 12]),
        ("paused_ability.json", ["--bank", "arc", "--se", 0.3]),
    ],
)
def test_a_test_that_a_release_paused_resumes(released, name, options):
    old = json.loads(Path(name).read_text())["answers"]
    (row,) = released(*options, "--out", name, "--max-items", 40).rows
    new = json.loads(Path(name).read_text())["answers"]
    assert new[:12] == old and (row["n_items"], row["n_skipped"], row["seed"]) == (len(new), 0, 0)
