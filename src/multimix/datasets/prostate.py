"""The prostate cancer trial. `README.md` here has its credit and recipe."""

from pathlib import Path

import pandas as pd


def load_prostate() -> pd.DataFrame:
    """Byar and Green's prostate cancer trial: 502 patients, untransformed.

    `patient`, `stage`, `rx`, `dtime` and `dead` come first, then the 12 pre-trial covariates.
    """
    return pd.read_csv(Path(__file__).with_name("prostate.csv"))
