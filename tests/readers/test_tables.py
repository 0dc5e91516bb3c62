"""Tables as people save them read as clean ones do."""

import gzip
import os
import random
import threading

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from irtbench import InputError, IrtbenchWarning, Responses, read_responses
from irtbench.tool.cli.output import save_table
from irtbench.tool.readers import read_labels

WIDE = "model,007,7,q1\n001,1,0,1\nbé,0,,1\nc,1,1,0\n"
LONG = "model,item,score\n001,007,1\n001,7,0\n001,q1,1\nbé,007,0\nbé,q1,1\nc,007,1\nc,7,1\nc,q1,0\n"
TRANSPOSED = "item,001,bé,c\n007,1,0,1\n7,0,,1\nq1,1,1,0\n"
EXPECTED = {"001": "101", "bé": "0-1", "c": "110"}


def rows_of(text):
    return [line.split(",") for line in text.splitlines()]


def respelled(text, spellings, separator=","):
    return "\n".join(separator.join(spellings.get(cell, cell) for cell in row) for row in rows_of(text))


SAVED = {
    "clean": lambda text: text,
    "semicolons and decimal commas": lambda text: respelled(text, {"1": "1,0", "0": "0,00"}, ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "all quoted": lambda text: "\n".join(",".join(f'"{cell}"' for cell in row) for row in rows_of(text)),
    "quoted, with spaces after commas": lambda text: SAVED["all quoted"](text).replace(",", ",  "),
    "floats": lambda text: respelled(text, {"1": "1.0", "0": "0.0", "": "NaN"}),
    "booleans": lambda text: respelled(text, {"1": "TRUE", "0": "FALSE", "": "#N/A"}),
    "check marks": lambda text: respelled(text, {"1": "✓", "0": "✗"}),
    "words": lambda text: respelled(text, {"1": "yes", "0": "No", "": "n/a"}),
    "percentages": lambda text: respelled(text, {"1": "100%", "0": "0%", "": "-"}),
    "header case": lambda text: respelled(
        text, {"model": "Model Name", "item": "ITEM_ID", "score": "Score "}
    ),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "Windows-1252": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "decomposed accents": lambda text: text.replace("é", "e\u0301"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "titles": lambda text: f"Results of March\nExported by,someone\n\n{text}",
    "separator line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "blank rows": lambda text: text.replace("\n", "\n\n,,\n", 2) + ",,\n \n",
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "two files joined": lambda text: text + text,
    "columns reversed": lambda text: "\n".join(",".join(row[::-1]) for row in rows_of(text)),
    "pandas index": lambda text: "\n".join(
        f"{k - 1 if k else ''},{line}" for k, line in enumerate(text.split())
    ),
}


@pytest.mark.parametrize("table", [WIDE, LONG, TRANSPOSED], ids=["wide", "long", "transposed"])
@pytest.mark.parametrize("way", SAVED)
def test_saved_text(write, patterns, table, way):
    responses = read_responses(write(SAVED[way](table)))
    assert (patterns(responses), list(responses.items)) == (EXPECTED, ["007", "7", "q1"])


@pytest.mark.parametrize("table", [WIDE, LONG, TRANSPOSED], ids=["wide", "long", "transposed"])
def test_frames_parquet_and_workbooks_whatever_their_name(tmp_path, patterns, table):
    header, *rows = [[{"1": 1, "0": 0, "": None}.get(cell, cell) for cell in row] for row in rows_of(table)]
    frame = pd.DataFrame(rows, columns=header)
    frame.set_index(header[0]).to_parquet(tmp_path / "parquet.csv")
    book = openpyxl.Workbook()
    book.active.append(["Notes on this study"])
    page = book.create_sheet("Data")
    for row in [["Results"], [], header, *rows]:
        page.append(row)
    book.save(tmp_path / "book.dat")
    for source in (frame, frame.set_index(header[0]), tmp_path / "parquet.csv", tmp_path / "book.dat"):
        assert patterns(read_responses(source)) == EXPECTED


def test_json_records(write, patterns):
    header, *rows = rows_of(LONG)
    assert (
        patterns(read_responses(write([dict(zip(header, row, strict=True)) for row in rows], "a.jsonl")))
        == EXPECTED
    )


def test_rows_of_another_width_keep_their_place(write, patterns):
    assert patterns(read_responses(write("q1,q2\n1,0,\n# later\n0,0\n1,1,,\n"))) == {
        "1": "10",
        "2": "00",
        "3": "11",
    }
    assert patterns(read_responses(write("model,item,score\na,p\na,q,1\nb,p,0\n"))) == {"a": "-1", "b": "0-"}


def test_a_pipe(tmp_path, patterns):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[WIDE.encode()], daemon=True).start()
    assert patterns(read_responses(tmp_path / "pipe")) == EXPECTED


def test_totals_and_descriptions_are_skipped_aloud(write, patterns):
    responses = read_responses(
        write("model,family,q1,q2,Average\na,llama,1,0,0.5\nb,qwen,1,1,1\nTotal,,2,1,\n")
    )
    assert patterns(responses) == {"a": "10", "b": "11"}
    assert all(name in " ".join(responses.notes) for name in ("'family'", "'Average'", "'Total'"))


def test_item_response_warehouse(write, patterns):
    path = write("id,item,resp,wave,cov_age,rt\n1,a,1,1,9,2.5\n1,b,0,1,9,1\n2,a,0,1,8,3\n1,a,0,2,9,1\n")
    assert patterns(read_responses(path)) == {"1": "10", "2": "0-"}
    assert patterns(read_responses(path, epoch=2)) == {"1": "0"}


def test_a_long_table_with_tasks_filters_and_metrics(write, patterns):
    rows = ["m,a,0,strict-match,0,1", "m,a,0,flexible-extract,1,1", "m,b,0,strict-match,1,0"]
    path = write("\n".join(["model,task,doc_id,filter,acc,other", *rows]))
    assert read_responses(path).domains.to_dict() == {"a/0": "a", "b/0": "b"}
    assert patterns(read_responses(path)) == {"m": "01"}
    assert patterns(read_responses(path, metric="other")) == {"m": "10"}
    assert patterns(read_responses(path, task="a", filter="flexible-extract")) == {"m": "1"}


def test_a_folder_with_a_file_for_each_model(write, patterns):
    write("question_id,correct\n1,1\n2,0\n", "runs/a.csv")
    path = write("question_id,correct\n2,1\n1,1\n", "runs/b.csv")
    assert patterns(read_responses(path.parent)) == {"a": "10", "b": "11"}


@pytest.mark.parametrize(
    "content",
    [
        "id,score\n0,1\n1,0\n",
        "id,question,prediction,correct\n0,Why?,4,1\n1,How?,B,0\n",
        [
            {"task_id": "HumanEval/0", "result": "ok", "passed": True},
            {"task_id": "HumanEval/1", "passed": False},
        ],
    ],
)
def test_results_of_one_model(write, patterns, content):
    assert patterns(read_responses(write(content, "mine.txt"))) == {"mine": "10"}


def test_a_sheet_of_questions_with_a_column_for_each_model(write, patterns):
    responses = read_responses(
        write("Question,Category,Answer,a,b,Notes\n2+2?,math,4,1,1,\nWhere?,geo,Rome,0,1,odd\n")
    )
    assert (patterns(responses), list(responses.domains)) == ({"a": "10", "b": "11"}, ["math", "geo"])


def test_an_unlabelled_transposed_table_needs_its_layout(write, patterns):
    path = write(",llama-7b,qwen-1b\nq1,1,0\nq2,1,1\nq3,0,0\n")
    with pytest.raises(InputError, match="may be transposed.*--layout"):
        read_responses(path)
    assert patterns(read_responses(path, layout="transposed")) == {"llama-7b": "110", "qwen-1b": "010"}


def test_a_model_typed_in_two_ways_warns(write):
    with pytest.warns(IrtbenchWarning, match="'GPT' and 'gpt' look alike"):
        read_responses(write("model,item,score\ngpt,a,1\nGPT,b,0\n"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("model,q1,q2\n", "header but no rows"),
        ("model,q1,q2\na,,\n", "holds no scores"),
        ("model,q1,q2\na,1,0\nb,0.5,1\n", "line 3: 'q1' is '0.5'.*--threshold"),
        ("model,q1,q2\na,1,0\nb,0.99999999,1\n", "must be 0 or 1"),
        ("model,q1,q2\na,1,0\nb,1,oops\n", "line 3.*'oops'.*not a score"),
        ("model,q1,q2\na,1,0\na,1,1\n", "line 3: conflicting duplicates.*'a'.*'q2'"),
        ("model,q1,q1\na,1,0\n", "conflicting duplicates"),
        ("model,q1,q2\na,1,0\nb,1\nc,1,1\n", "line 3 has 2 cells"),
        ("model,q1,q2\na,1,0\nb,1,0,1\nc,1,1\n", "line 3 has 4 cells"),
        ("model,q1,q2\na,1,0\n,1,1\n", "line 3 has scores but no name"),
        ("a,1,0,1\nb,0,1,1\n", "Add a header"),
        ("gpt-4,llama-7b\n1,0\n0,1\n1,1\n", "may be transposed"),
        ("model,item,score\na,q,1\nb,q,1\na,q,0\n", "line 4: conflicting duplicates"),
        ("model,item,score\na,q,1\n,q,0\n", "line 3 has a score but no model"),
        ('model,item,score\na,p,1\na,"q,1\nb,p,0\n', "row 3 opens a quote"),
        ('model,item,score,note\na,p,1,"odd\nb,p,0,\n', "row 2 opens a quote"),
        ('model,item,score,note\na,p,1,"two\nlines"\na,q,x,\n', "row 3: 'score' is 'x'"),
        ("model,item,x,y\na,q,1,0\n", "--metric"),
        ("model,task,item,score\na,Sums,1,1\na,sums,2,0\n", "tasks 'Sums' and 'sums'"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "not plain text"),
        ("model,q1,q2\nwren\0,1,0\nlark,0,1\n\n", "NUL bytes"),
        (b"PAR1 and no more", "damaged Parquet"),
        (b"\xd0\xcf\x11\xe0", "old or password-protected"),
        (gzip.compress(WIDE.encode())[:-12], "damaged gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "table",
)
def test_bad_tables_name_the_file_and_the_cause(write, content, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read_responses(write(content))


_IDS = st.lists(
    st.text("=+-@'\",;|\té07 ", max_size=4).map("{}x".format).map(str.strip),
    min_size=2,
    max_size=5,
    unique=True,
)


@pytest.mark.filterwarnings("ignore:.*look alike")
@given(_IDS, _IDS, st.integers(0, 999), st.sampled_from(["csv", "tsv", "parquet"]))
def test_awkward_ids_in_any_order_survive_saving(tmp_path_factory, models, items, seed, suffix):
    values = np.random.default_rng(seed).integers(2, size=(len(models), len(items)))
    frame = Responses(values, models, items).to_frame()
    path = tmp_path_factory.mktemp("ids") / f"saved.{suffix}"
    columns = random.Random(seed).sample(items, len(items))
    for table in (frame[columns], frame.stack().rename("score").to_frame()):
        save_table(table.sample(frac=1, random_state=seed), path)
        pd.testing.assert_frame_equal(read_responses(path).to_frame(), frame)


@pytest.mark.parametrize("way", SAVED)
def test_group_files(write, way):
    path = write(SAVED[way]("model,group,size\n001,base,7\nbé,chat,8\nc,NA,9\n"))
    assert read_labels(path, "model", "group").to_dict() == {"001": "base", "bé": "chat"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("model,group\na,x\na,y\n", "line 3: conflicting duplicates"),
        ("model,group\na,base\nb,Base.\n", "groups 'Base.' and 'base'"),
        ("item,domain\nq1,x\n", "needs a header with the columns model and group"),
        ("model,group\n,x\n", "line 2 has a group but no model"),
    ],
)
def test_bad_group_files(write, content, message):
    with pytest.raises(InputError, match=message):
        read_labels(write(content), "model", "group")
