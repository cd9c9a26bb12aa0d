import io

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from multimix import DataError, read_table
from multimix.files.reading.roles import reason_to_set_aside
from multimix.files.writing import stream_csv

CLEAN = pd.DataFrame(
    {
        "code": [f"{n:03d}" for n in range(12)],
        "size": [1.5, np.nan, 1200.25, -3.0, 4.75, 5.5, 6.25, 7.5, 8.25, 9.5, 10.25, 11.5],
        "count": range(10, 22),
        "pain": ["None", "mild, dull", np.nan, "None"] * 3,
    }
)
TEXT = CLEAN.to_csv(index=False)
FORMS = {
    "clean": TEXT,
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "semicolons and decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "thousands": CLEAN.to_csv(index=False, sep=";", decimal=",").replace("1200,25", "1.200,25"),
    "BOM and CRLF": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "title": 'Trial of 2020, "final"\n\n' + TEXT,
    "padded title": "Trial,,,\nExported:,2020-01-01,,\n,,,\n" + TEXT,
    "separator hint": "sep=|\n" + CLEAN.to_csv(index=False, sep="|"),
    "empty rows": TEXT.replace("\n003", "\n\n  \n003") + "\n,,,\n",
    "padded cells": CLEAN.to_csv(index=False, sep=";").replace(";", " ; "),
    "trailing separators": TEXT.replace("\n", ",\n"),
    "rule under the header": TEXT.replace("\n", "\n---,-,,-\n", 1),
    "spaces": CLEAN.to_csv(index=False, sep=" ", na_rep="NA"),
    "padded with spaces": CLEAN.to_csv(index=False, sep=" ", na_rep="*")
    .replace(" ", "   ")
    .replace(",   ", ", ")
    .replace("\n", " \n  "),
    "survey export": TEXT.replace(
        "\n", "\nCode?,Size?,Count?,Pain?\n" + ",".join(['"{""ImportId"":""Q""}"'] * 4) + "\n", 1
    ),
    "letter case": TEXT.replace("mild", "MILD", 1),
    "repeated header": TEXT.replace("\n005", "\ncode,size,count,pain\n005"),
    **{
        f"missing as {word}": CLEAN.to_csv(index=False, na_rep=word)
        for word in ("NA", "n/a", ".", "NULL", "?", "NaN")
    },
}


def read(tmp_path, content, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, **options)


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, form):
    pd.testing.assert_frame_equal(read(tmp_path, FORMS[form]), CLEAN)


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (
            TEXT.replace("4.75", "low"),
            "'size' holds numbers, but row 6 holds 'low'",
            {"missing": ["low"]},
        ),
        (TEXT.replace("4.75", "lost"), "row 6 holds 'lost'", {"categorical": ["size"]}),
        (TEXT.replace("mild", "légère").encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (TEXT.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        ("a;b\n1,234;x\n2,500;y\n", "'1,234' may have a decimal mark", {"decimal": ","}),
        ("a;b\n1.234;x\n2.500;y\n", "--decimal", {"decimal": "."}),
        ("1,2.5\n3,4.5\n", "--header-row 0", {"header_row": 0}),
        (TEXT + "012,1\n", "Row 14 has 2 field", None),
        (TEXT + "Total,1266,186,\n", "a total or a note", None),
        (TEXT.replace("11.5,21,None", '11.5,21,"None') + "012,1,2,x\n", "quote", None),
        ("a,a\n1,2\n", "More than one column is named 'a'", None),
        ("", "empty", None),
        ("a,b\n", "no rows", None),
    ],
)
def test_an_ambiguous_file_names_the_cause_and_its_option_settles_it(
    tmp_path, content, message, options
):
    with pytest.raises(DataError, match=message):
        read(tmp_path, content)
    if options:
        assert len(read(tmp_path, content, **options)) >= 2


def test_extra_missing_codes_match_however_they_are_written(tmp_path):
    frame = read(tmp_path, "a,b\n-99,x\n-99.0,-99\n2.5,y\n", missing=[-99])
    assert frame.isna().sum().tolist() == [2, 1]


def test_dates_with_dots_are_not_taken_for_broken_numbers(tmp_path):
    days = [f"{day:02d}.01.2020" for day in range(1, 13)]
    assert read(tmp_path, CLEAN.assign(seen=days).to_csv(index=False)).seen.tolist() == days


def test_signs_and_genotypes_are_real_levels(tmp_path):
    frame = read(tmp_path, "test,gene\n+,AA\n-,Aa\n+,aa\n")
    assert frame.nunique().tolist() == [2, 3]


def test_excel_and_parquet(tmp_path):
    CLEAN.to_parquet(tmp_path / "t.parquet")
    CLEAN.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    for name in ("t.parquet", "t.xlsx"):
        pd.testing.assert_frame_equal(read_table(tmp_path / name), CLEAN)
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        for sheet in ("one", "two"):
            CLEAN.to_excel(book, sheet_name=sheet, index=False)
    with pytest.raises(DataError, match="--sheet"):
        read_table(tmp_path / "two.xlsx")


def test_spss_and_stata_bring_their_labels_and_missing_codes(tmp_path):
    frame = pd.DataFrame({"pain": [2.0, 1.0, 9.0] * 4, "age": [*range(40, 51), 999.0]})
    labels = {"pain": {1: "None", 2: "Bad", 9: "Refused"}, "age": {999: "Not asked"}}
    pyreadstat.write_sav(
        frame,
        tmp_path / "t.sav",
        variable_value_labels=labels,
        missing_ranges={"pain": [9], "age": [999]},
    )
    pyreadstat.write_dta(frame, tmp_path / "t.dta", variable_value_labels=labels)
    with pytest.raises(DataError, match=r"9 in 'pain'; 999 in 'age'.*'Refused', 'Not asked'"):
        read_table(tmp_path / "t.dta")
    for found in (read_table(tmp_path / "t.sav"), read_table(tmp_path / "t.dta", missing=[9, 999])):
        assert found.pain.cat.categories.tolist() == ["None", "Bad"]
        assert (found.isna().sum().tolist(), found.age.max()) == ([4, 1], 50)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("n", range(100), "identifier"),
        ("subject_id", np.arange(100) // 2 * 37, "identifier"),
        ("x", np.add.outer([101_000, 115_000, 309_000, 311_000], range(25)).ravel(), "identifier"),
        ("tag", pd.Categorical([f"P{n}" for n in range(100)]), "identifier"),
        ("tag", [f"P{n}" for n in range(100)], "identifier"),
        ("remark", [f"seen on day {n}" for n in range(100)], "free text"),
        ("when", ["2020-01-05", "2021-03-04"] * 50, "date"),
        ("when", ["5 Jan 2020", "03/04/2021"] * 50, "date"),
        ("when", 20200101 + np.arange(100) % 28, "date"),
        ("flat", [3.5] * 100, "constant"),
        ("void", [np.nan] * 100, "empty"),
        ("income", np.arange(100) ** 2, None),
        ("acid", np.arange(100) % 30, None),
        ("band", ["18-24", "25-34"] * 50, None),
    ],
)
def test_which_columns_are_set_aside(name, values, reason):
    assert reason_to_set_aside(pd.Series(values, name=name), declared=False) == reason


def test_written_text_is_inert_in_a_spreadsheet_and_reads_back(tmp_path):
    frame = pd.DataFrame({"=head": ["=1+1", "@x", "-3", "+a"], "x": [-1.5, 2.0, np.nan, 4.0]})
    stream = io.BytesIO()
    stream_csv(frame, stream)
    assert stream.getvalue().decode().splitlines() == [
        "'=head,x",
        "'=1+1,-1.5",
        "'@x,2.0",
        "-3,",
        "'+a,4.0",
    ]
    pd.testing.assert_frame_equal(read(tmp_path, stream.getvalue()), frame)


def test_written_numbers_read_back_exactly_and_text_is_quoted_only_where_needed():
    numbers = [2.0, 0.1 + 0.2, 1e-5, 1.5e-6, 1e-7, 1e10 + 0.5, 1e16, -np.inf]
    words = ["a", "a,b", 'say "x"', "a\nb", "", None, "é", "1"]
    stream = io.BytesIO()
    stream_csv(pd.DataFrame({"x": numbers, "word": words, "n": [1, np.nan] * 4}), stream)
    assert stream.getvalue().decode() == (
        'x,word,n\n2.0,a,1\n0.30000000000000004,"a,b",\n0.00001,"say ""x""",1\n1.5e-6,"a\nb",\n'
        '1e-7,"",1\n10000000000.5,,\n1e+16,é,1\n-inf,1,\n'
    )


def test_a_table_of_several_blocks_is_written_whole_and_in_order():
    frame = pd.DataFrame(np.arange(3_000_000).reshape(-1, 10)).add_prefix("c")
    stream = io.BytesIO()
    stream_csv(frame, stream)
    pd.testing.assert_frame_equal(pd.read_csv(io.BytesIO(stream.getvalue())), frame)


def test_a_shared_unit_is_dropped_with_any_kind_of_space(tmp_path):
    frame = read(tmp_path, "share;price\n12\u00a0%;$ 5\n1,5 %;$7\n")
    assert frame.to_numpy().tolist() == [[12, 5], [1.5, 7]]
