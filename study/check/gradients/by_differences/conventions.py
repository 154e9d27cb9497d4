"""Differences that keep to a framework's documented conventions, such as a symmetric input."""

from dataclasses import replace

import numpy as np

from study.check.gradients.claim import Claim
from study.check.gradients.measurement import Point
from study.check.running.trees import length


@np.errstate(invalid="ignore")
def by_conventions(claim: Claim, point: Point) -> Claim | None:
    """The claim for the moves that the documentation allows; None if it allows all.

    A symmetric matrix with a symmetric gradient stays symmetric, and a `padding_idx` stays still.
    """
    gradient, symmetric, frozen = claim.received(point), [], []
    for k, block, shape in zip(
        claim.varied, claim.entries.blocks, claim.entries.shapes, strict=True
    ):
        if (row := claim.graph.frozen_rows.get(k)) is not None:
            frozen.append(slice(block.start + row * shape[1], block.start + (row + 1) * shape[1]))
        value = point.values[k]
        if value.ndim >= 2 and value.shape[-1] == value.shape[-2] > 1:
            mirror, signs = _mirror(value)
            numbers, slopes = point.flat([k]), gradient[block]
            if not any(  # so a gradient of NaN counts as symmetric
                length(x - signs * x[mirror]) > claim.roundoff**0.5 * length(x)
                for x in (numbers, slopes)
            ):
                symmetric.append((block, mirror, signs))

    def restrict(vector: np.ndarray) -> np.ndarray:
        vector = claim.restricted(vector).copy()
        for block, mirror, signs in symmetric:
            vector[block] = (vector[block] + signs * vector[block][mirror]) / 2
        for row in frozen:
            vector[row] = 0
        return vector

    return replace(claim, restrict=restrict) if symmetric or frozen else None


def _mirror(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each real number, where its twin is in the conjugate transpose, and with which sign."""
    parts = 2 if matrix.dtype.kind == "c" else 1
    positions = np.arange(matrix.size * parts).reshape(*matrix.shape, parts)
    return positions.swapaxes(-2, -3).ravel(), np.tile([1, -1][:parts], matrix.size)
