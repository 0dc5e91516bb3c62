"""The kinds of input in cases/ again, under other names, sizes and shapes, and the gate on each tool."""

import io
import json

import pandas as pd
import pytest

from irtbench import InputError, read_responses

pytestmark = pytest.mark.filterwarnings("ignore::irtbench.IrtbenchWarning")

STAMP = "2026-02-03T04-05-06.000007"


@pytest.fixture
def save(write):
    return lambda content, name: write(json.dumps(content), name)


@pytest.fixture
def gate(irtbench):
    """Each candidate's verdict, among all the files that were written."""

    def run(baseline, *options):
        result = irtbench("compare", ".", "--baseline", baseline, "--within", 5, "--format", "csv", *options)
        assert result.status in (0, 3), result.err
        verdicts = pd.read_csv(io.StringIO(result.out), index_col="model_a")["verdict"]
        assert (result.status == 0) == (verdicts == "pass").all()
        return verdicts.to_dict()

    return run


@pytest.fixture
def harness(write, save):
    """An lm-eval run. `tasks` has each task's scores, and `totals` the figures that are not their mean."""

    def run(model, tasks, metric="acc", totals=(), stamp=STAMP, first=0, **results):
        figures = {task: sum(own) / len(own) for task, own in tasks.items() if task not in totals}
        results |= {
            "results": {name: {f"{metric},none": one} for name, one in (figures | dict(totals)).items()},
            "n-samples": {task: {"original": 999, "effective": len(own)} for task, own in tasks.items()},
        }
        save({"model_name": model, **results}, f"{model}/results_{stamp}.json")
        for task, own in tasks.items():
            rows = [{metric: one, "doc_id": k, "doc": {"q": k}} for k, one in enumerate(own, first)]
            write(rows, f"{model}/samples_{task}_{stamp}.jsonl")

    return run


@pytest.fixture
def harbor(save):
    """A Harbor job. Each outcome is a trial's rewards, or the name of its exception."""

    def run(job, model, outcomes, day=1, planned=None, **agent):
        for k, one in enumerate(outcomes):
            trial = {
                "task_name": f"t{k}",
                "trial_name": f"t{k}__x",
                "started_at": f"2026-01-0{day}",
                "agent_info": {"name": "pilot", "model_info": {"name": model}},
                "config": {"agent": {"model_name": model, **agent}},
                "verifier_result": {"rewards": {"reward": 0} if isinstance(one, str) else one},
                "exception_info": {"exception_type": one} if isinstance(one, str) else None,
            }
            save(trial, f"{job}/t{k}__x/result.json")
        save({"n_total_trials": planned or len(outcomes), "stats": {}}, f"{job}/result.json")

    return run


@pytest.fixture
def tau(save):
    def run(model, rewards, errand="Return", stamp="0803120000", first=0, policy="Hello."):
        episodes = [
            {"task_id": k, "reward": one, "trial": 0, "traj": [{"role": "system", "content": policy}]}
            | {"info": {"task": {"instruction": f"{errand} {k}"}}}
            for k, one in enumerate(rewards, first)
        ]
        save(episodes, f"react-{model}-0.0_range_{first}--1_user-gpt-4o-llm_{stamp}.json")

    return run


@pytest.fixture
def tau2(save):
    def run(model, rewards, domain="retail", errand="Return"):
        simulations = [
            {"id": f"s{k}", "task_id": str(k), "trial": 0, "reward_info": {"reward": one}}
            | {"termination_reason": "infrastructure_error" if one is None else "user_stop"}
            for k, one in enumerate(rewards)
        ]
        tasks = [
            {"id": str(k), "user_scenario": {"instructions": f"{errand} {k}"}} for k in range(len(rewards))
        ]
        info = {"agent_info": {"llm": model}, "environment_info": {"domain_name": domain}}
        save({"simulations": simulations, "tasks": tasks, "info": info}, f"{model}_{domain}.json")

    return run


def promptfoo_rows(columns):
    return [
        {"id": f"r{p}-{k}", "testIdx": k, "promptIdx": p, "provider": {"id": provider}}
        | {"prompt": {"label": prompt}, "success": one == 1, "failureReason": {1: 0, 0: 1, None: 2}[one]}
        for p, ((provider, prompt), own) in enumerate(columns.items())
        for k, one in enumerate(own)
    ]


# Logs


def test_lower_is_better_in_several_tasks(harness, gate):
    lower = {"higher_is_better": {task: {"toxic": False} for task in "ab"}}
    for model, rate in (("old", 30), ("safer", 5), ("worse", 80)):
        harness(model, dict.fromkeys("ab", [1] * rate + [0] * (100 - rate)), "toxic", **lower)
    assert gate("old") == {"safer": "pass", "worse": "fail"}


def test_three_parts_of_which_one_was_run_again(harness, tmp_path, accuracies):
    for day, first, scores in ((1, 0, [0, 0]), (2, 2, [1, 0, 0]), (3, 5, [1]), (4, 0, [1, 1])):
        harness("m", {"t": scores}, stamp=f"2026-01-0{day}T00-00-00", first=first)
    assert accuracies(tmp_path) == {"m": 4 / 6}


def test_a_mean_of_groups_that_each_pool_their_tasks(harness, tmp_path, accuracies):
    tasks = {"a": [1] * 8, "b": [0, 0], "c": [1, 0, 0], "d": [0]}
    tree = {"suite": ["stem", "arts"], "stem": ["a", "b"], "arts": ["c", "d"]}
    harness("m", tasks, totals={"stem": 0.8, "arts": 0.25, "suite": 0.525}, group_subtasks=tree)
    assert accuracies(tmp_path) == {"m": 0.525}
    assert accuracies(tmp_path, task="stem") == {"m": 0.8}


def test_two_groups_that_are_each_a_mean_of_tasks(harness, tmp_path, accuracies):
    tasks = {"a": [1] * 8, "b": [0, 0], "c": [1, 0, 0], "d": [0]}
    harness("m", tasks, totals={"x": 0.5, "y": 1 / 6}, group_subtasks={"x": ["a", "b"], "y": ["c", "d"]})
    assert (accuracies(tmp_path, task="x"), accuracies(tmp_path, task="y")) == ({"m": 0.5}, {"m": 1 / 6})


@pytest.mark.parametrize("total", [4 / 7, (1 + 1 / 4 + 1) / 3], ids=["of all checks", "of the items"])
def test_lists_of_checks_are_weighted_as_their_total_shows(harness, tmp_path, accuracies, total):
    harness("m", {"t": [[True], [1, 0, 0, 0], [True, True]]}, "checks", totals={"t": total})
    assert accuracies(tmp_path) == {"m": total}


def test_rewards_in_any_order_and_with_keys_absent(harbor, tmp_path, accuracies):
    harbor("job", "m", [{"style": 1, "tests": 0}, {"tests": 1}, {"tests": 1, "style": 0}])
    assert accuracies(tmp_path, metric="tests") == {"m@pilot": 2 / 3}
    assert accuracies(tmp_path) == {"m@pilot": 1 / 3}


@pytest.mark.parametrize(
    ("fault", "score"),
    [("VerifierTimeoutError", 1), ("ContextWindowExceededError", 0.5), ("UnheardOfError", 0.5)],
)
def test_only_an_outage_is_left_out(harbor, tmp_path, accuracies, fault, score):
    harbor("job", "m", [{"reward": 1}, fault])
    assert accuracies(tmp_path) == {"m@pilot": score}


@pytest.mark.parametrize(
    "setting",
    [
        {"mcp_servers": [{"name": "search", "url": "https://example.invalid"}]},
        {"env": {"MAX_THINKING_TOKENS": "0"}},
        {"kwargs": {"max_turns": 0}},
        {"kwargs": {"parser_name": "xml"}},
        {"kwargs": {"command_timeout": 5}},
        {"override_timeout_sec": 60},
    ],
    ids=str,
)
def test_any_setting_of_an_agent_separates_it(harbor, tmp_path, setting):
    harbor("one", "m", [{"reward": 1}], env={"OPENAI_API_KEY": "a"})
    harbor("two", "m", [{"reward": 0}], day=2, **setting)
    assert sorted(read_responses(tmp_path).accuracy()) == [0, 1]


@pytest.mark.parametrize(
    ("reducer", "score"), [("pass_at_2", 5 / 9), ("at_least_2", 1 / 3), ("median", 1 / 3)]
)
def test_other_reducers(inspect_file, accuracies, reducer, score):
    path = inspect_file("CCI", "CII", "III", config={"epochs": 3, "epochs_reducer": [reducer, "mean"]})
    assert accuracies(path) == {"m": score}


def test_a_shuffled_part_is_paired_with_a_whole_run(save, tmp_path, patterns):
    for model, texts in (("whole", "abcd"), ("part", "db")):
        samples = [
            {"id": k, "input": [{"role": "user", "content": text}], "scores": {"s": {"value": text < "c"}}}
            for k, text in enumerate(texts, 1)
        ]
        spec = {"model": model, "task": "t", "dataset": {"shuffled": model == "part"}}
        save({"status": "success", "eval": spec, "samples": samples}, f"{model}.json")
    assert patterns(read_responses(tmp_path)) == {"whole": "1100", "part": "-1-0"}


def test_clusters_numbered_from_zero(save):
    samples = [{"id": k, "metadata": {"doc": k // 2}, "scores": {"s": {"value": "C"}}} for k in range(6)]
    scorer = {"name": "s", "metrics": [{"name": "inspect_ai/stderr", "options": {"cluster": "doc"}}]}
    log = {"status": "success", "eval": {"model": "m", "task": "t", "scorers": [scorer]}, "samples": samples}
    assert read_responses(save(log, "log.json")).clusters.tolist() == list("001122")


@pytest.mark.parametrize(
    ("name", "metric", "split"),
    [
        ("imdb:model=m", "quasi_exact_match", "valid"),
        ("raft:subset=ade,model=m", "quasi_exact_match", "test"),
        ("entity_matching:dataset=Beer,model=m", "quasi_exact_match", "test"),
        ("mmlu:subject=law,model=m", "exact_match", "test"),
    ],
)
def test_helms_headline_and_its_split(save, accuracies, name, metric, split):
    def stats(own):
        metrics = ("max_prob", "exact_match", "quasi_exact_match")
        return [
            {"name": {"name": one, "split": own}, "mean": (one, own) == (metric, split)} for one in metrics
        ]

    save({"name": name, "adapter_spec": {"model": "m"}}, "run/run_spec.json")
    rows = [{"instance_id": own, "stats": stats(own)} for own in ("test", "valid")]
    assert accuracies(save(rows, "run/per_instance_stats.json")) == {"m": 1}


def test_lighteval_with_two_tasks_and_two_models(save, tmp_path, accuracies):
    for model, tasks in {"org/a": ([1, 1, 1, 0], [0]), "b": ([0, 0, 1, 0], [1])}.items():
        folder = tmp_path / "details" / model / STAMP
        folder.mkdir(parents=True)
        results = {"all": {"em": (sum(tasks[0]) / 4 + tasks[1][0]) / 2}}
        for task, own in zip(("mmlu:law|5", "mmlu:art|5"), tasks, strict=True):
            rows = [{"doc": {"id": str(k), "query": f"q{k}"}, "metric": {"em": x}} for k, x in enumerate(own)]
            pd.DataFrame(rows[::-1]).to_parquet(folder / f"details_{task.replace('|', '+')}_{STAMP}.parquet")
            results[task] = {"em": sum(own) / len(own)}
        save(
            {"config_general": {"model_name": model}, "results": results},
            f"results/{model}/results_{STAMP}.json",
        )
    assert accuracies(tmp_path) == {"org/a": 0.375, "b": 0.625}


def test_opencompass_with_repeats_and_other_verdicts(save, tmp_path, accuracies):
    repeats = [{"example_abbr": f"x_{k}", "is_correct": [True, k == 0, False]} for k in range(2)]
    for model in "ab":
        save({"details": repeats, "accuracy (3 runs average)": 50.0}, f"results/{model}/x.json")
        save({"0": {"prediction": "A", "gold": "A"}}, f"predictions/{model}/x.json")
    assert accuracies(tmp_path) == {"a": 0.5, "b": 0.5}
    with pytest.raises(InputError, match="as 0.75, and its items give 0.5"):
        read_responses(save({"details": repeats, "exact_match": 75.0}, "results/a/x.json"))
    unjudged = {"type": "GEN", "0": {"predictions": "It is 4.", "references": "4"}}
    with pytest.raises(InputError, match="no scores"):
        read_responses(save({"details": unjudged, "accuracy": 100.0}, "results/a/x.json"))


def test_promptfoo_with_two_prompts_and_as_lines(save, write):
    rows = promptfoo_rows({("a", "terse"): [1, 1], ("a", "wordy"): [1, 0], ("b", "terse"): [0, 0]})
    for path in (save({"results": {"results": rows}}, "out.json"), write(rows, "out.jsonl")):
        assert read_responses(path).accuracy().tolist() == [1, 0.5, 0]


def test_evalplus_in_each_models_folder(save, tmp_path, accuracies):
    statuses = {"Mbpp/2": [("pass", "pass"), ("pass", "timeout")], "Mbpp/3": [("fail", "pass")] * 2}
    log = {item: [{"base_status": a, "plus_status": b} for a, b in own] for item, own in statuses.items()}
    save({"eval": log}, "a/eval_results.json")
    save({"eval": log}, "b/samples_eval_results.json")
    assert accuracies(tmp_path) == {"a": 0.25, "b": 0.25}
    only_base = {"eval": {"HumanEval/0": [{"base_status": "pass", "plus_status": None}]}}
    assert accuracies(save(only_base, "c.eval_results.json")) == {"c": 1}


def test_bfcl_with_two_categories_and_under_another_name(write, tmp_path, accuracies):
    for category, failed in (("live_simple", []), ("parallel", [0, 2])):
        total = {"accuracy": 1 - len(failed) / 4, "correct_count": 4 - len(failed), "total_count": 4}
        lines = [total, *({"id": f"{category}_{k}", "valid": False} for k in failed)]
        write(lines, f"score/m/BFCL_v3_{category}_score.json")
        write(
            [{"id": f"{category}_{k}", "result": ""} for k in range(4)],
            f"result/m/BFCL_v3_{category}_result.json",
        )
    assert accuracies(tmp_path) == {"m": 6 / 8}
    with pytest.raises(InputError, match="as 0.5, and its 'valid' gives 0"):
        read_responses(write(lines, "m.jsonl"), metric="valid")


def test_flat_reports_of_two_models(save, tmp_path):
    for model, item, resolved in (("a", "x-1", True), ("a", "x-2", False), ("b", "x-1", False)):
        save({"patch_exists": True, "resolved": resolved}, f"{model}/eval_outputs/{item}/report.json")
    assert read_responses(tmp_path).accuracy().to_dict() == {"a": 0.5, "b": 0}


def test_swe_bench_in_two_parts(save, tmp_path, accuracies):
    save({"resolved_ids": ["a", "b"], "unresolved_ids": ["c"]}, "gpt-4.1.first.json")
    save({"resolved_ids": [], "unresolved_ids": ["d"]}, "gpt-4.1.second.json")
    assert accuracies(tmp_path) == {"gpt-4.1": 0.5}


@pytest.mark.parametrize("named", [True, False])
def test_tau_benchs_domains_are_tasks_and_not_reruns(tau, tmp_path, accuracies, named):
    retail, airline = (
        {"policy": f"# {one} Agent Policy\n"} if named else {} for one in ("Retail", "Airline")
    )
    tau("m", [0, 0, 0], stamp="0801000000", **retail)
    tau("m", [1, 1, 0], stamp="0802000000", **retail)
    tau("m", [1], stamp="0802100000", first=3, **retail)
    tau("m", [0, 0], "Rebook", "0803000000", **airline)
    tau("n", [1, 0], "Rebook", "0803000000", **airline)
    assert accuracies(tmp_path) == {"m": 3 / 6, "n": 1 / 2}
    assert accuracies(tmp_path, task="airline" if named else "tau-bench-2") == {"m": 0, "n": 1 / 2}


def test_tau2_with_two_domains_and_an_outage(tau2, tmp_path, accuracies):
    tau2("m", [1, None, 0])
    tau2("m", [1], "telecom")
    assert accuracies(tmp_path) == {"m": 2 / 3}


# Tables


@pytest.mark.parametrize(
    "table",
    [
        "index,question,A,B,answer,category,source,split,prediction,hit,log\n"
        "0,Which?,1,0,A,x,web,dev,It is A.,1,ok\n1,Which?,0,1,B,y,book,dev,B,0,ok\n",
        "index,question,answer,prediction,extracted,score\n0,So?,Yes,Aye,Yes,True\n1,So?,No,No,Yes,False\n",
        "idx,problem,is_correct\n0,Same,1\n1,Same,0\n",
        "question,correct,uid\nSame,1,a\nSame,0,b\n",
    ],
)
def test_a_verdict_and_an_id_come_first(write, patterns, table):
    assert patterns(read_responses(write(table, "m.csv"))) == {"m": "10"}


@pytest.mark.parametrize("epoch", [None, "all"])
@pytest.mark.parametrize(
    "table",
    [
        "index,answer,prediction,judged\n0,A,A.,1\n1,B,the first,0\n",
        "index,answer,prediction,grade\n0,A,Ax,CORRECT\n1,B,Bx,INCORRECT\n",
        "index,answer,prediction,judge\n0,A,Ax,True\n1,B,Bx,True\n",
        [{"id": k, "answer": "A", "prediction": "Ax", "judge": {"verdict": k > 0}} for k in range(3)],
        "model,case_id,question,correct\na,1,Same,1\na,2,Same,1\na,3,Other,0\n",
        "model,sample_index,question,correct\na,1,Same,1\na,2,Same,1\na,3,Other,0\n",
        "id,provider,test,success\nr1,a,t1,1\nr2,a,t2,1\nr3,b,t1,0\nr4,b,t2,1\n",
        "example,num_few_shots,truncated,padded\nWhy?,0,0,1\nHow?,0,0,1\n",
        "model,id,question,correct\na,0,Why?,1\na,1,How?,0\nb,0,Who?,1\nb,1,When?,1\n",
    ],
)
def test_a_header_that_settles_nothing(write, table, epoch):
    with pytest.raises(InputError, match="--item-column|--metric"):
        read_responses(write(table), epoch=epoch)


def test_subsets_whose_ids_each_start_at_zero(write, accuracies):
    table = "model,id,subset,correct\nm,0,a,1\nm,1,a,1\nm,2,a,1\nm,0,b,0\n"
    assert accuracies(write(table), epoch="all") == {"m": 0.75}


@pytest.mark.parametrize("total", [{"summary": {"accuracy": 0.7}}, {"total": 10, "correct": 7}])
def test_another_tools_list_of_failures(save, total):
    with pytest.raises(InputError, match="as 0.7, and its 'correct' gives 0"):
        read_responses(save(total | {"errors": [{"item": k, "correct": False} for k in range(3)]}, "m.json"))


@pytest.mark.parametrize(
    "files",
    [
        {"m/law.csv": "0,Why?,1\n1,How?,1\n", "m/art.csv": "0,Who?,0\n1,When?,1\n"},
        {
            "a_law.csv": "0,Why?,1\n",
            "a_art.csv": "1,Who?,0\n",
            "b_law.csv": "0,Why?,1\n",
            "b_art.csv": "1,Who?,1\n",
        },
    ],
)
def test_files_of_subjects_are_not_taken_for_models(write, tmp_path, files):
    for name, rows in files.items():
        write(f"id,question,correct\n{rows}", name)
    with pytest.raises(InputError, match="--model-column folder"):
        read_responses(tmp_path)


@pytest.mark.parametrize("header", ["id,question,prediction,correct", "id,gold,prediction,correct"])
def test_subjects_of_unlike_sizes_show_in_their_questions_or_keys(write, tmp_path, accuracies, header):
    write(f"{header}\n0,A,A,1\n1,B,A,0\n", "m/law.csv")
    write(f"{header}\n0,C,C,1\n1,D,D,1\n2,A,A,1\n3,A,A,1\n4,B,A,0\n", "m/art.csv")
    with pytest.raises(InputError, match="--model-column folder"):
        read_responses(tmp_path)
    assert accuracies(tmp_path, model_column="folder") == {"m": 5 / 7}


def test_files_with_the_same_keys_are_models(write, tmp_path, accuracies):
    write("id,gold,prediction\n0,18,18\n1,B,A\n", "runs/a.csv")
    write("id,gold,prediction\n0,18.0,18\n1,(b),B\n", "runs/b.csv")
    assert accuracies(tmp_path) == {"a": 0.5, "b": 1}


def test_numbered_files_of_unlike_sizes_may_be_subjects(cases, accuracies):
    with pytest.raises(InputError, match="--model-column folder"):
        read_responses(cases / "subset-files/wren")
    assert accuracies(cases / "subset-files/wren", model_column="folder") == {"wren": 4 / 5}


def test_a_partial_run_among_whole_ones_or_in_a_named_pair_is_a_model(write, tmp_path, accuracies):
    whole, partial = write("id,correct\n0,1\n1,0\n", "runs/a.csv"), write("id,correct\n0,1\n", "runs/b.csv")
    assert accuracies([whole, partial]) == {"a": 0.5, "b": 1}
    write("id,correct\n0,0\n1,0\n", "runs/c.csv")
    assert accuracies(tmp_path) == {"a": 0.5, "b": 1, "c": 0}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    ["item,score,model\nq1,1,通义\nq2,0,通义", '{"item": "q1", "score": 1, "model": "m"}\n{"model": "通义'],
)
def test_a_file_cut_inside_a_longer_character(write, text, encoding):
    with pytest.raises(InputError, match="cut short"):
        read_responses(write(text.encode(encoding)[:-1], "answers.txt"))


# The gate

OLD, CRASHED = [1, 1, 1, 0] * 25, [1, 1, None, None] * 25


def test_crashes_on_either_side_never_pass(tau2, gate):
    tau2("whole", OLD), tau2("crashed", CRASHED), tau2("perfect", [1] * 100), tau2("dead", [None] * 100)
    assert gate("whole") == {"crashed": "undecided", "perfect": "pass", "dead": "undecided"}
    assert gate("crashed")["whole"] == "undecided"


def test_promptfoos_errors_never_pass(save, gate):
    save({"results": {"results": promptfoo_rows({("old", ""): OLD, ("new", ""): CRASHED})}}, "out.json")
    assert gate("old") == {"new": "undecided"}


def test_empty_cells_never_pass(tmp_path, gate):
    table = pd.DataFrame({"old": OLD, "new": CRASHED, "none": None}).rename_axis("item")
    table.to_csv(tmp_path / "scores.csv")
    assert gate("old") == {"new": "undecided", "none": "undecided"}


@pytest.mark.parametrize("newest", [["ApiRateLimitError"] * 40, [{"reward": 1}] * 3])
def test_a_newest_job_that_broke_down(harbor, gate, newest):
    harbor("a", "old", [{"reward": 0}] * 40)
    harbor("b", "new", [{"reward": 1}] * 40)
    assert gate("old@pilot") == {"new@pilot": "pass"}
    harbor("c", "new", newest, day=2, planned=40)
    assert gate("old@pilot") == {"new@pilot": "undecided"}


def test_a_baseline_that_stopped_early(tau, gate):
    tau("old", [0] * 30), tau("new", [1] * 30 + [0] * 70)
    assert gate("old") == {"new": "undecided"}


@pytest.mark.parametrize("tool", ["tau", "tau2"])
def test_other_questions_under_the_same_ids(request, irtbench, tool):
    run = request.getfixturevalue(tool)
    run("old", OLD), run("new", [1] * 100, errand="Rebook")
    result = irtbench("compare", ".", "--baseline", "old", "--within", 5)
    assert result.status == 2 and "cannot be compared" in result.err


def test_graded_scores_with_no_fall_yet_seen(tmp_path, gate):
    scores = {"old": [0.9] * 40, "new": [0.9 + (k % 3 - 1) / 500 for k in range(40)]}
    pd.DataFrame(scores).rename_axis("item").to_csv(tmp_path / "scores.csv")
    assert gate("old", "--scale", 0, 1) == {"new": "undecided"}


def test_a_few_domains_of_which_none_has_yet_collapsed(tmp_path, gate):
    scores = {"domain": list("abcde") * 200, "old": OLD * 10, "new": OLD * 10}
    pd.DataFrame(scores).rename_axis("item").to_csv(tmp_path / "scores.csv")
    assert (gate("old"), gate("old", "--cluster")) == ({"new": "pass"}, {"new": "undecided"})


def test_runs_with_shuffled_options_are_models(write, tmp_path, accuracies):
    write("question_id,pred,gold\nrecA,A,A\nrecB,A,B\n", "named/a.csv")
    write("question_id,pred,gold\nrecA,C,C\nrecB,D,D\n", "named/b.csv")
    assert accuracies(tmp_path / "named") == {"a": 0.5, "b": 1}
    write("id,pred,gold\n0,A,A\n1,A,B\n", "numbered/a.csv")
    write("id,pred,gold\n0,C,C\n1,D,D\n", "numbered/b.csv")
    with pytest.raises(InputError, match="--model-column file"):
        read_responses(tmp_path / "numbered")
    assert accuracies(tmp_path / "numbered", model_column="file") == {"a": 0.5, "b": 1}
    assert accuracies(write("id,epoch,pred,gold\n0,1,A,A\n0,2,A,B\n", "c.csv"), epoch="all") == {"c": 0.5}


def test_one_question_in_two_spellings_refuses_no_table(write, accuracies):
    table = "model,item,question,score\na,1,2+2,1\na,2,x,0\nb,1,2 + 2,1\nb,3,y,1\n"
    assert accuracies(write(table)) == {"a": 0.5, "b": 1}


def test_a_repeated_header_may_be_spaced_otherwise(write, accuracies):
    assert accuracies(write("model,item,score\na,1,1\nmodel, item, score\nb, 1, 0\n")) == {"a": 1, "b": 0}


def test_a_stray_quote_before_many_rows(write, accuracies):
    rows = "".join(f"a,{k},1,{'x' * 10_000}\n" for k in range(2000))
    assert accuracies(write(f'model,item,score,note\nb,0,0,say "hi\n{rows}')) == {"a": 1, "b": 0}
    with pytest.raises(InputError, match="quote"):
        read_responses(write(f'model,item,score,note\nb,0,0,"hi\n{rows}'))
