"""The tuned CPU kernel, beyond the contract that every implementation keeps."""

import tracemalloc

import numpy as np
import pytest

from implementations import fused
from study.checker.probes import uncancelled
from study.checker.verdict import check
from study.methods import from_module

each_dtype = pytest.mark.parametrize("dtype", ["float64", "float32"])

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "rows with gaps": lambda X: np.hstack([X, np.nan * X])[:, : X.shape[1]],
    "columns with gaps": lambda X: np.asfortranarray(np.vstack([X, np.nan * X]))[: len(X)],
    "every other entry": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(
    "shape", [(1, 1), (3, 8), (9, 16), (9, 17), (131, 4), (8, 8000), (2, 40_001), (4099, 13)]
)
def test_it_is_exact_on_whole_numbers_in_any_memory_order(layout, shape):
    rng = np.random.default_rng(0)
    w, X, y = (rng.integers(-9, 10, size).astype(float) for size in (shape[1], shape, shape[0]))
    assert np.array_equal(fused.gradient(w, layout(X), y), X.T @ (X @ w - y) * (1 / len(y)))


@each_dtype
def test_all_cores_pass_with_the_same_bits_each_time(dtype):
    (probe,) = uncancelled("", 5001, 37).rounded_to(dtype)
    assert probe.X.nbytes > fused.PARALLEL_BYTES
    assert check(from_module(fused), [probe] * 5).passed


def test_it_allocates_nothing_that_grows_with_n():
    w, X, y = np.ones(4), np.ones((1_000_000, 4)), np.ones(1_000_000)
    fused.gradient(w, X, y)
    tracemalloc.start()
    fused.gradient(w, X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000


@pytest.mark.parametrize("n", [3, 100_000])
def test_it_refuses_shapes_that_would_read_out_of_bounds(n):
    with pytest.raises(ValueError, match="a column for each entry"):
        fused.gradient(np.ones(3), np.ones((n, 2)), np.ones(n))
