"""Work that cannot fit in memory is refused before anything large is made."""

import subprocess
import sys

import numpy as np
import pytest
from course import ROOT
from models import same_model
from scipy import sparse

from rbm_nb import RBM
from rbm_nb.base._memory import _group_limit

# Most requests would fit in a large computer, but not under the cap, where an attempt to allocate
# is a MemoryError. tests/benchmarks/refusals.py times the same requests.
CAPPED = """
from oversized import cap_memory, requests
cases = list(requests())
cap_memory()
for label, argument, call in cases:
    try:
        call()
        print(label, "was accepted")
    except (ValueError, MemoryError) as error:
        if not (isinstance(error, ValueError) and argument in str(error) and "GB" in str(error)):
            print(label, repr(error))
print("tried", len(cases))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.slow
def test_oversized_requests_are_refused_under_a_memory_cap():
    script = f"import sys; sys.path[:0] = {[str(ROOT), str(ROOT / 'tests')]}\n{CAPPED}"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "tried 59\n"


def test_a_huge_batch_means_all_the_rows(example):
    huge, whole = (example.fit(None, {"batch_size": size}) for size in (10**12, len(example.X)))
    assert same_model(huge, whole)


@pytest.mark.parametrize(
    "groups, files",
    [
        ("0::/job/step\n", {"job/memory.max": "5000\n", "job/step/memory.max": "max\n"}),
        ("0::/\n", {"memory.max": "5000\n"}),
        ("5:cpu:/a\n4:memory:/unseen\n", {"memory/memory.limit_in_bytes": "5000\n"}),
    ],
)
def test_a_containers_limit_is_found(groups, files, tmp_path):
    assert _group_limit(groups, tmp_path) == np.inf
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert _group_limit(groups, tmp_path) == 5000


def test_a_sparse_matrix_too_large_to_make_dense_is_refused_if_it_has_gaps():
    X = sparse.csr_array(([1, np.nan], ([0, 1], [0, 1])), shape=(10**7, 10**5))
    with pytest.raises(ValueError, match="GB.*fewer rows"):
        RBM(2, missing="impute").fit(X)
