"""Fills Numba's cache at set-up, so that the first `make compare` is as quick as the second."""

import numpy as np

from implementations import fused
from study.bench import floor

if __name__ == "__main__":
    for rows in (2, fused.PARALLEL_BYTES):
        for module in (fused, floor):
            module.gradient(np.ones(2), np.ones((rows, 2)), np.ones(rows))
