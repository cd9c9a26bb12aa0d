"""The report's numbers, the Word file, the workbook, and the user's own file."""

import datetime
import gzip
import io
import json
import subprocess
import sys

import docx
import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from browser import browsed, needs_chromium

from multimix import read_table
from multimix.cli.main import main
from multimix.files.returning import write_returned

ADDED = pd.DataFrame(
    {"cluster": [1, 0, 1], "probability_0": [0.25, 1, 0], "probability_1": [0.75, 0, 1]}
)
LABELS = ["low", "high"]
NAMES = [f"the group called {letter}" for letter in "abcdefg"] + ["=1+1"]


def run(*words):
    subprocess.run(
        [sys.executable, "-m", "multimix", "run", *map(str, words)], check=True, capture_output=True
    )


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """Eight clusters from an SPSS file, named in a second run."""
    folder, rng, n = tmp_path_factory.mktemp("take away"), np.random.default_rng(0), 800
    cluster = rng.integers(8, size=n)
    frame = pd.DataFrame(
        {f"x{j}": rng.normal(1500 + 700 * (cluster >> j & 1), 100).round(1) for j in range(3)}
    )
    frame = frame.mask(rng.random(frame.shape) < 0.05).assign(
        smokes=rng.integers(2, size=n),
        age=rng.integers(20, 80, n),
        chart=rng.choice(10**7, n, replace=False),
        dead=rng.integers(2, size=n),
    )
    labels = {
        "column_labels": {"x0": "Daily energy intake"},
        "variable_value_labels": {"smokes": {0: "no", 1: "yes"}},
    }
    pyreadstat.write_sav(frame, folder / "trial.sav", **labels)
    flags = [folder / "trial.sav", "--out", folder / "out", "--k", "8", "--cells", "independent"]
    run(*flags, "--drop", "age,chart", "--outcomes", "dead", "--short-form")
    fitted = (folder / "out/work/table/model.json").stat().st_mtime_ns
    run("--out", folder / "out", "--names", ",".join(NAMES), "--cluster-order", "7,6")
    assert (folder / "out/work/table/model.json").stat().st_mtime_ns == fitted
    return folder / "out"


def test_the_pages_table_1_is_what_pandas_gives_and_word_has_the_same(out):
    rows = read_table(out / "clustered.sav")
    tables = pd.read_html(
        io.StringIO((out / "report.html").read_text()), keep_default_na=False, thousands=None
    )
    shown, outside = tables[1].to_numpy(), tables[2].to_numpy()
    own = rows[rows.cluster_name == NAMES[6]]
    assert tables[1].columns[4] == f"{NAMES[6]} (n\xa0=\xa0{len(own)})"
    assert shown[0, 0] == "Daily energy intake (x0)"
    assert shown[0, 4] == "{:,.0f} ({:,.0f} to {:,.0f})".format(*own.x0.quantile([0.5, 0.25, 0.75]))
    assert shown[1, 4] == f"{own.x0.mean():,.0f} ({own.x0.std():,.0f})"
    assert str(shown[0, -2]) == str(rows.x0.isna().sum())
    assert shown[-1, 4] == f"{(own.smokes == 'yes').sum()} ({(own.smokes == 'yes').mean():.0%})"
    assert outside[1, 2] == f"{rows.age.mean():.1f} ({rows.age.std():.1f})"
    assert set(outside[:, 0]) == {"age", "dead", ""}  # a dropped id has no median to show
    document = docx.Document(out / "report.docx")
    assert [
        [cell.text for cell in row.cells] for row in document.tables[1].rows[1:]
    ] == shown.astype(str).tolist()
    assert len(document.inline_shapes) == 3
    text = " ".join(paragraph.text for paragraph in document.paragraphs)
    assert "Political Analysis 12(1)" in text
    assert "Kaplan" not in text


def test_names_reach_every_result(out, capsys):
    for path in out.glob("*.csv"):
        table = pd.read_csv(path, dtype=str)
        if "cluster" in table:
            assert set(table.cluster_name[table.cluster == "7"]) == {"'=1+1"}, path.name
    for name in ("profiles", "fitted", "densities", "outcomes"):
        assert NAMES[3] in (out / f"figures/{name}.svg").read_text()
    assert json.loads((out / "model.json").read_text())["cluster_order"][:3] == [7, 6, 0]
    assert ">cluster 3" not in (out / "report.html").read_text()
    main(["predict", str(out / "model.json"), str(out.parent / "trial.sav")])
    predicted = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert predicted.cluster_name.equals(pd.read_csv(out / "assignments.csv").cluster_name)


def test_the_workbook_has_numbers_and_no_formula_or_row(out):
    book = openpyxl.load_workbook(out / "tables.xlsx")
    assert {"Table 1", "table1", "outcomes", "points", "parameters"} <= set(book.sheetnames)
    assert not {"assignments", "unusual", "wild"} & set(book.sheetnames)
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {cell.data_type for cell in cells if cell.value == "=1+1"} == {"s"}
    np.testing.assert_allclose(
        pd.read_excel(out / "tables.xlsx", "table1", engine="openpyxl").q3,
        pd.read_csv(out / "table1.csv").q3,
    )


@needs_chromium
def test_nothing_is_clipped_with_eight_clusters(out, tmp_path):
    probe = """<script>document.querySelectorAll("details").forEach((d) => (d.open = true));
    const boxes = [document.documentElement, ...document.querySelectorAll(".scroll")];
    const clipped = boxes.filter((box) => box.scrollWidth > box.clientWidth);
    document.title = "clipped " + clipped.length</script>"""
    assert "<title>clipped 0</title>" in browsed(
        (out / "report.html").read_text() + probe, tmp_path
    )


@pytest.mark.parametrize("suffix", ["sav", "dta", "xpt"])
def test_a_labelled_file_keeps_its_labels_codes_and_dates(suffix, tmp_path):
    kind = {"xpt": "xport"}.get(suffix, suffix)
    write, read = (getattr(pyreadstat, f"{verb}_{kind}") for verb in ("write", "read"))
    frame = pd.DataFrame(
        {
            "pain": [1.0, 9.0, 2.0],
            "seen": [datetime.date(2020, 1, d) for d in (1, 2, 3)],
            "cluster": list("abc"),
        }
    )
    options = (
        {} if suffix == "xpt" else {"variable_value_labels": {"pain": {1: "none", 9: "refused"}}}
    )
    options |= {"missing_ranges": {"pain": [9]}} if suffix == "sav" else {}
    write(frame, tmp_path / f"in.{suffix}", column_labels={"pain": "Pain today"}, **options)
    write_returned(tmp_path / f"in.{suffix}", ADDED, tmp_path / f"out.{suffix}", {}, LABELS)
    (before, old), (after, new) = (read(tmp_path / f"{name}.{suffix}") for name in ("in", "out"))
    pd.testing.assert_frame_equal(after[list(before)], before)
    assert after.new_probability_0.tolist() == [0.25, 1, 0]
    assert new.column_names_to_labels["pain"] == "Pain today"
    assert new.variable_value_labels.get("pain") == old.variable_value_labels.get("pain")


@pytest.mark.parametrize(
    ("encoding", "suffix"), [("cp1252", "csv"), ("utf-16", "csv"), (None, "csv.gz")]
)
def test_a_text_file_keeps_its_separator_decimal_mark_codes_and_encoding(
    encoding, suffix, tmp_path
):
    pack, unpack = (gzip.compress, gzip.decompress) if "gz" in suffix else (bytes, bytes)
    lines = ["größe;ort", '1,50;"a;b"', "-99;007", ";NA"]
    (tmp_path / f"in.{suffix}").write_bytes(pack("\n".join(lines).encode(encoding or "utf-8-sig")))
    write_returned(
        tmp_path / f"in.{suffix}", ADDED, tmp_path / f"out.{suffix}", {"encoding": encoding}, LABELS
    )
    ends = ["cluster;probability_0;probability_1", "1;0,25;0,75", "0;1,0;0,0", "1;0,0;1,0"]
    expected = "".join(f"{line};{end}\n" for line, end in zip(lines, ends, strict=True))
    assert unpack((tmp_path / f"out.{suffix}").read_bytes()) == expected.encode(
        encoding or "utf-8-sig"
    )


def test_a_sheet_keeps_its_title_types_and_empty_rows(tmp_path):
    book, day = openpyxl.Workbook(), datetime.datetime(2020, 1, 2)
    for row in (
        ["Our trial"],
        [],
        ["age", "code", "seen"],
        [50, "007", day],
        [],
        [61.5, "{=1+1}", day],
    ):
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    write_returned(
        tmp_path / "in.xlsx", ADDED.mask(ADDED.cluster == 0), tmp_path / "out.xlsx", {}, LABELS
    )
    rows = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)
    assert rows[0][0] == "Our trial"
    assert rows[2:] == [
        ("age", "code", "seen", *ADDED),
        (50, "007", day, 1, 0.25, 0.75),
        (None,) * 6,
        (61.5, "{=1+1}", day, 1, 0, 1),
    ]


def test_a_parquet_file_keeps_its_index_and_types(tmp_path):
    frame = pd.DataFrame(
        {"grade": pd.Categorical(list("bab"), ["b", "a"], True)}, pd.Index([7, 8, 2], name="id")
    )
    frame.to_parquet(tmp_path / "in.parquet")
    write_returned(tmp_path / "in.parquet", ADDED, tmp_path / "out.parquet", {}, LABELS)
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out.parquet"), frame.join(ADDED.set_axis(frame.index))
    )
