"""The tuned CPU kernel, beyond the contract that every implementation keeps."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from implementations import fused
from study.bench import floor
from study.check.gradients.least_squares.loss import HALF_MEAN
from study.check.gradients.least_squares.probes import uncancelled
from study.fit.ways import FUSED
from tests.oracle import on_probes

each_dtype = pytest.mark.parametrize("dtype", ["float64", "float32"])

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "rows with gaps": lambda X: np.hstack([X, np.nan * X])[:, : X.shape[1]],
    "columns with gaps": lambda X: np.asfortranarray(np.vstack([X, np.nan * X]))[: len(X)],
    "every other entry": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
}


SHAPES = [(1, 1), (3, 8), (9, 16), (9, 17), (131, 4), (333, 35), (300, 201), (20_011, 13)]
WIDE_SHAPES = [(2, 40_001), (5, 8000), (261, 8001)]


def whole_numbers(shape, dtype=float, largest=9):
    rng = np.random.default_rng(0)
    sizes = (shape[1], shape, shape[0])
    return [rng.integers(-largest, largest + 1, size).astype(dtype) for size in sizes]


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("shape", SHAPES + WIDE_SHAPES, ids=str)
def test_it_is_exact_on_whole_numbers_in_any_memory_order(layout, shape):
    w, X, y = whole_numbers(shape)
    assert np.array_equal(fused.gradient(w, layout(X), y), X.T @ (X @ w - y) * (1 / len(y)))


@pytest.mark.parametrize("order", "CF")
def test_it_is_exact_in_float32(order):
    for shape in [*SHAPES, (900, 201), (530, 8001)]:
        w, X, y = whole_numbers(shape, np.float32, largest=1)
        expected = X.T @ (X @ w - y) * np.float32(1 / len(y))
        assert np.array_equal(fused.gradient(w, np.asarray(X, order=order), y), expected)


@each_dtype
def test_all_cores_pass_with_the_same_bits_each_time(dtype):
    (probe,) = uncancelled("", 7001, 37).rounded_to(dtype)
    assert probe.args[0].nbytes > fused.PARALLEL_BYTES
    assert on_probes(FUSED.load(), HALF_MEAN, [probe] * 5).passed


HOST = """
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from implementations import fused

rng = np.random.default_rng(0)
points, X, y = rng.normal(size=(300, 20)), rng.normal(size=(20_001, 20)), rng.normal(size=20_001)

def bits(w):
    return fused.gradient(w, X, y).tobytes()

alone = list(map(bits, points))
with {pool} as pool:
    assert {calls} == alone
"""
POOLS = {
    "threads": ("ThreadPoolExecutor(4)", "list(pool.map(bits, points))", "workqueue"),
    "fork": (
        'multiprocessing.get_context("fork").Pool(2)',
        "pool.map_async(bits, points).get(timeout=60)",
        "default",
    ),
}


@pytest.mark.parametrize(("pool", "calls", "layer"), POOLS.values(), ids=POOLS)
def test_the_same_bits_from_threads_and_after_a_fork(pool, calls, layer):
    """Each under the threading layer of Numba's that would abort."""
    process = subprocess.run(
        [sys.executable, "-c", HOST.format(pool=pool, calls=calls)],
        env=os.environ | {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "3"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("module", [fused, floor])
def test_nothing_is_allocated_that_grows_with_n(module, order):
    w, X, y = np.ones(4), np.ones((1_000_000, 4), order=order), np.ones(1_000_000)
    module.gradient(w, X, y)
    tracemalloc.start()
    module.gradient(w, X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_floor_reads_every_entry_once(shape, order):
    w, X, y = whole_numbers(shape)
    X, y = np.asarray(X + 10, order=order), y + 10
    assert floor.gradient(w, X, y) == X.sum() + y.sum()


@pytest.mark.parametrize("n", [3, 100_000])
def test_it_refuses_shapes_that_would_read_out_of_bounds(n):
    with pytest.raises(ValueError, match="a column for each entry"):
        fused.gradient(np.ones(3), np.ones((n, 2)), np.ones(n))
