"""Layouts, labels and codes of files from other programs."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from test_reading import CLEAN, TEXT, read

from multimix import DataError, Multimix, read_table, select_model
from multimix.base.missing_codes import suspect_codes

RNG = np.random.default_rng(0)
ITEM, SCORE = RNG.integers(1, 5, 300), RNG.normal(50, 12, 300).round(1)
INCOME, AGE = RNG.lognormal(10, 1, 300).round(), RNG.integers(18, 86, 300)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (SCORE, [-999]),
        (SCORE, [9998, 9999]),
        (SCORE - 50, [-999, 999]),
        (INCOME, [-99]),
        (INCOME, [-9]),
        (AGE, [-1]),
        (AGE, [99]),
        (ITEM, [-9, -8, -4]),
        (ITEM, [-1]),
        (ITEM, [8, 9]),
        (ITEM, [-9, 99]),
        (ITEM % 2, [9]),
        (ITEM - 3, []),
        (np.array([-2, -1, 1, 2])[ITEM - 1], []),
        (np.array([-1, 1])[ITEM % 2], []),
        (np.array([3, 4, 6, 8])[ITEM - 1], []),
        (np.array([-5, 0, 5, 10])[ITEM - 1], []),
        (RNG.integers(-9, 30, 300), []),
        (RNG.integers(0, 100, 300), []),
        (RNG.integers(1, 10, 300), []),
        (np.append(RNG.poisson(2, 300).clip(0, 6), 9), []),
        (RNG.choice([1, 2, 3, 4, 5, 7, 8, 9], 300), []),
        (SCORE - 149, []),
    ],
)
def test_missing_codes_are_told_from_real_values(values, codes):
    assert suspect_codes(np.append(values, codes * 25).astype(float)) == codes


def test_the_search_stops_at_a_code_unless_it_is_real():
    X = pd.DataFrame({"score": SCORE, "item": np.where(AGE > 75, 9, ITEM)})
    with pytest.raises(DataError, match=r"9 in 'item'.*--missing item=9.*--real item=9"):
        select_model(X, 1)
    assert select_model(X, 1, real=["item=9"]).best_.schema_.named["item"].levels[-1] == 9


def test_codes_and_real_answers_can_hold_for_some_columns(tmp_path):
    text = "age,q1,q2,land\n9,9,1,NA\nNA,2,9,DE\n"
    frame = read(tmp_path, text, missing=["Q1:q2=9"], real=["land=NA"])
    assert frame.isna().to_numpy().tolist() == [[0, 1, 0, 0], [1, 0, 1, 0]]


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_compressed_text(tmp_path, suffix):
    CLEAN.to_csv(path := tmp_path / f"t.csv.{suffix}", index=False)
    pd.testing.assert_frame_equal(read_table(path), CLEAN)


def test_tables_as_r_and_mplus_write_them(tmp_path):
    frame = read(tmp_path, '"x" "the place"\n"1" 1.5 "New York"\n"2" NA "Rome"\n"3" 2 "Rome"\n')
    assert list(frame) == ["column 1", "x", "the place"]
    assert frame.iloc[0].tolist() == [1, 1.5, "New York"]
    frame = read(tmp_path, "   1.000  -2.500\n  10.000       *\n   3.000   4.250\n", header_row=0)
    np.testing.assert_array_equal(frame, [[1, -2.5], [10, np.nan], [3, 4.25]])
    assert read(tmp_path, "city\nNew York\nSan Jose\nLas Vegas\n").shape == (3, 1)


def test_words_with_no_header_lose_no_row_and_tick_boxes_keep_theirs(tmp_path):
    words = "yes,left\nno,right\nyes,right\nno,left\nyes,left\n"
    with pytest.raises(DataError, match="--header-row 0"):
        read(tmp_path, words)
    assert len(read(tmp_path, words, header_row=0)) == 5
    assert read(tmp_path, "Tea,Milk\nTea,\n,Milk\nTea,\n").shape == (3, 2)


def test_a_row_of_separators_keeps_its_place_and_a_blank_line_is_no_row(tmp_path):
    frame = read(tmp_path, TEXT.replace("\n003", "\n\n,,,\n003") + ",,,\n")
    assert frame.isna().all(axis=1).to_numpy().nonzero()[0].tolist() == [3]
    assert frame.code.dropna().tolist() == CLEAN.code.tolist()


def test_values_keep_their_meaning(tmp_path):
    assert read(tmp_path, "a\tb\n39,1\t3.750\n42,5\t950\n").b.tolist() == [3750, 950]
    with pytest.raises(DataError, match=r"decimal mark is '\.'"):
        read(tmp_path, "a;b\n" + "".join(f"{n}.5;{n},5\n" for n in range(12)))
    codes = ["250.1", "250.10", "401"]
    assert read(tmp_path, "\n".join(["c", *codes]), categorical=["c"]).c.tolist() == codes
    assert read(tmp_path, "c,d\n++,-\n-,2+\n--,1+\n").notna().all(axis=None)


def test_merged_cells_and_hidden_sheets(tmp_path):
    book = openpyxl.Workbook()
    for row in (["A title"], ["site", "x", "y"], ["A", 1, 2], [None, 3, 4], ["B", 5], ["B", 7, 8]):
        book.active.append(row)
    for span in ("A1:C1", "A3:A4", "B5:C5"):
        book.active.merge_cells(span)
    book.create_sheet("lists").append(["a"])
    book["lists"].sheet_state = "hidden"
    book.save(tmp_path / "t.xlsx")
    found = read_table(tmp_path / "t.xlsx").to_numpy().tolist()
    assert found == [["A", 1, 2], ["A", 3, 4], ["B", 5, 5], ["B", 7, 8]]


def test_parquet_in_parts_with_an_index_and_a_nested_column(tmp_path):
    frame = pd.DataFrame({"x": SCORE, "part": ITEM, "tags": [[1, 2]] * 300}, INCOME)
    frame.rename_axis("person").to_parquet(tmp_path / "parts", partition_cols=["part"])
    found = read_table(tmp_path / "parts")
    assert sorted(zip(found.x, found.part, strict=True)) == sorted(zip(SCORE, ITEM, strict=True))
    assert found.attrs["set_aside"] == {"tags": "nested", "person": "the file's index"}


@pytest.mark.parametrize(
    ("suffix", "display", "value"),
    [
        ("dta", "%tdDD/NN/CCYY", 21915),
        ("dta", "%tcDDmonCCYY_HH:MM", 21915 * 86400e3),
        ("dta", "%tq", 240),
        ("sav", "QYR8", 13797216000),
        ("xpt", "MONYY7", 21915),
    ],
)
def test_a_date_in_any_display_format(tmp_path, suffix, display, value):
    write = getattr(pyreadstat, "write_" + suffix.replace("xpt", "xport"))
    frame = pd.DataFrame({"seen": [float(value), np.nan], "x": [1.5, 2.5]})
    write(frame, tmp_path / f"t.{suffix}", variable_format={"seen": display})
    seen = read_table(tmp_path / f"t.{suffix}").seen
    assert pd.Timestamp(seen[0]).date() == datetime.date(2020, 1, 1)
    assert pd.isna(seen[1])


def test_labels_are_answers_and_are_saved_with_the_model(tmp_path):
    frame = pd.DataFrame({"x": SCORE, "land": ITEM % 2 * 1.0, "scale": ITEM * 1.0})
    labels = {"land": {0: "NA", 1: "EU"}, "scale": {1: "low", 2: "-", 3: "-", 4: "high"}}
    pyreadstat.write_sav(
        frame, tmp_path / "t.sav", variable_value_labels=labels, column_labels={"x": "Score"}
    )
    X = read_table(tmp_path / "t.sav")
    assert (set(X.land), X.scale.tolist()) == ({"NA", "EU"}, ITEM.tolist())
    Multimix(2, random_state=0).fit(X).save(tmp_path / "model.json")
    model = Multimix.load(tmp_path / "model.json")
    assert model.schema_.codebook["x"] == {"label": "Score"}
    np.testing.assert_array_equal(model.score_samples(frame), model.score_samples(X))
    ends = X[X.scale == 1]
    worded = ends.assign(scale="low")
    np.testing.assert_array_equal(model.score_samples(worded), model.score_samples(ends))
