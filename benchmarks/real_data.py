"""Reads the benchmarks' data sets as they are stored, and encodes tables for the peers."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine, make_friedman1
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

BUNDLED = {
    "wine": partial(load_wine, return_X_y=True),
    "cancer": partial(load_breast_cancer, return_X_y=True),
    "diabetes": partial(load_diabetes, return_X_y=True),
    "friedman1_a": partial(make_friedman1, 1500, 30, noise=1, random_state=0),
    "friedman1_b": partial(make_friedman1, 1500, 30, noise=1, random_state=1),
}


def read(name: str) -> dict[str, Any]:
    """Return a set just as it is stored, with a raw table as a frame."""
    if name in BUNDLED:
        return dict(zip("Xy", BUNDLED[name](), strict=True))
    directory = Path(os.environ["LAPMCM_DATA"])
    for path in directory.rglob(f"{name}.csv.gz"):
        frame = pd.read_csv(path)
        return {"X": frame.iloc[:, :-1], "y": frame.iloc[:, -1].to_numpy()}
    file = np.load(directory / f"{name}.npz")
    y = file["Y"][:, 0] if "Y" in file else file["y"]
    if "indptr" not in file:
        return {"X": file["X"].astype(float), "y": y}
    parts = file["data"].astype(float), file["indices"], file["indptr"]
    X = sparse.csr_array(parts, tuple(file["shape"]))
    return {"X": X, "y": y, "edges": file.get("edges")}


def encoded(frame: pd.DataFrame) -> Any:
    """Return a table as the peers get it: imputed, standardised and one-hot, on all its rows."""
    numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(min_frequency=2, sparse_output=False),
    ).fit_transform(frame)
