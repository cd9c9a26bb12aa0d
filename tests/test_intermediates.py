"""The files that steps exchange give back what was written, and cannot run code."""

import datetime

import numpy as np
import pandas as pd
import pytest

from multimix.pipeline.bundles import read_bundle, write_bundle
from multimix.pipeline.config import complete
from multimix.pipeline.dataset_file import read_dataset, write_dataset
from multimix.pipeline.entries import dataset_from


def test_a_bundle_keeps_its_arrays_and_frames(tmp_path):
    frame = pd.DataFrame(
        {
            "x": [0.1, np.nan, np.inf],
            "cluster": pd.array([0, None, 1], dtype="Int64"),
            "level": [1, "1", True],
            "word": ["a", np.nan, "é"],
        },
        index=pd.Index([5, 3, 4], name="row"),
    )
    frames = [frame, frame[:0], pd.crosstab(np.array([0, 1, 1]), np.array([2, 2, 7]))]
    write_bundle({"frames": frames, "draws": np.eye(2), "n": np.int64(3)}, tmp_path / "b.npz")
    found = read_bundle(tmp_path / "b.npz")
    for before, after in zip(frames, found["frames"], strict=True):
        pd.testing.assert_frame_equal(after, before)
    np.testing.assert_array_equal(found["draws"], np.eye(2))
    assert found["n"] == 3


def test_a_bundle_that_holds_a_pickle_is_refused(tmp_path):
    np.savez(tmp_path / "b.npz", json=np.array([{}], dtype=object))
    with pytest.raises(ValueError, match="allow_pickle"):
        read_bundle(tmp_path / "b.npz")


def test_a_data_set_keeps_its_types_and_roles(tmp_path):
    frame = pd.DataFrame(
        {
            "code": ["007", "008", "009", "010"],
            "x": [0.5, np.nan, 2.5, 1.0],
            "pain": pd.Categorical(["bad", "none", None, "bad"], ["none", "mild", "bad"]),
            "seen": [datetime.date(2020, 1, day) for day in range(1, 5)],
        }
    )
    entry = {"path": "t.csv", "id": "CODE", "transforms": {"x": "log"}, "read": {"missing": [-9]}}
    before = dataset_from(frame, complete({"datasets": {"t": entry}})["datasets"]["t"])
    write_dataset(before, tmp_path / "d.parquet")
    after = read_dataset(tmp_path / "d.parquet")
    pd.testing.assert_frame_equal(after.frame, frame)
    pd.testing.assert_frame_equal(after.columns, before.columns)
    assert (after.roles, after.options) == (before.roles, before.options)
    assert after.missing_codes == [-9]
