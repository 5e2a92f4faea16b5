"""The containers and types in which users hold their rows."""

import numpy as np
import pandas as pd
from scipy import sparse


def mapped(x, folder):
    np.save(folder / "rows.npy", x.astype(np.uint8))
    return np.load(folder / "rows.npy", mmap_mode="r")


def named(x):
    return pd.DataFrame(x.copy(), index=np.arange(len(x))[::-1]).add_prefix("c")


def untidy(x):
    """Each entry stored as two halves, with the columns of each row in falling order."""
    tidy = sparse.csr_array(x[:, ::-1])
    columns = np.repeat(x.shape[1] - 1 - tidy.indices, 2)
    return sparse.csr_array((np.repeat(tidy.data / 2, 2), columns, 2 * tidy.indptr), x.shape)


FORMS = {
    "bool": lambda x: x.astype(bool),
    "uint8": lambda x: x.astype(np.uint8),
    "int64": lambda x: x.astype(np.int64),
    "float16": lambda x: x.astype(np.float16),
    "float32": lambda x: x.copy(),  # the examples' own data is read-only
    "float64": lambda x: x.astype(np.float64),
    "big-endian": lambda x: x.astype(">f4"),
    "object": lambda x: x.astype(object),
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "masked": lambda x: np.ma.masked_invalid(x.copy()),
    "list": lambda x: x.tolist(),
    "memory map": mapped,
    "sparse csr matrix": sparse.csr_matrix,
    "sparse csc of bool": lambda x: sparse.csc_array(x.astype(bool)),
    "sparse coo of uint8": lambda x: sparse.coo_array(x.astype(np.uint8)),
    "sparse and untidy": untidy,
    "frame": named,
    "frame of bool": lambda x: named(x).astype(bool),
    "frame of objects": lambda x: named(x).astype(object),
    "frame with numbered columns": lambda x: pd.DataFrame(x.copy()),
    "frame of Int64": lambda x: named(x).astype("Int64"),
    "frame of Float32": lambda x: named(x).astype("Float32"),
    "frame of nullable bool": lambda x: (
        named(x).astype(bool).astype("boolean").astype({"c0": "UInt8"})
    ),
    "frame of sparse columns": lambda x: named(x).astype(pd.SparseDtype(float, 0)),
}
