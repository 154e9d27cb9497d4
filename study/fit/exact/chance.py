"""Which of some doubtful columns explain more of y than chance would: the F test."""

import numpy as np

BAD_LUCK = 1e-5  # the chance that columns which have nothing to do with y pass for useful
DISTINCT = 1e-10  # a column with less than this share of its own repeats the earlier ones


def needed(products: np.ndarray, sizes: np.ndarray, freedom: int, rounding: float) -> list[int]:
    """The columns that the fit can't do without. The others cost it, together, only chance.

    `products` is the Gram matrix of what the trusted columns leave unexplained of each doubtful one
    and, last, of y, with `freedom` degrees of freedom; `sizes` says how large those residuals are
    in each row. `rounding` is the sum of squares that rounding alone can leave in y.
    """
    from scipy.special import fdtrc

    norms = np.sqrt(products.diagonal())
    swept, fitted = products / np.outer(norms, norms), list[int]()
    for j in range(len(swept) - 1):
        if len(fitted) + 1 < freedom and swept[j, j] > DISTINCT:
            _sweep(swept, j)
            fitted.append(j)
    freedom -= len(fitted)
    residual = max(swept[-1, -1], np.finfo(float).eps)
    # Two roundings of one quantity average out, which helps a y that is right to the last digit.
    variance = max(residual / freedom, min(residual, rounding / products[-1, -1]))
    # Rounding and noise may both be largest in the same rows, where luck then counts for more.
    squares = sizes**2 / np.mean(sizes**2, axis=0)
    variances = variance * np.maximum(1, squares[:, -1] @ squares / len(sizes))

    level, lost, dropped = BAD_LUCK / len(swept), 0.0, 0
    while fitted:
        losses = swept[fitted, -1] ** 2 / -swept[fitted, fitted] / variances[fitted]
        least = int(losses.argmin())
        lost, dropped = lost + losses[least], dropped + 1
        if min(fdtrc(1, freedom, losses[least]), fdtrc(dropped, freedom, lost / dropped)) < level:
            break
        _sweep(swept, fitted.pop(least))
    return fitted


def _sweep(matrix: np.ndarray, j: int) -> None:
    """Take column j into the regression or, a second time, out of it (the sweep operator)."""
    pivot, row = matrix[j, j], matrix[j].copy()
    matrix -= np.outer(row, row / pivot)
    matrix[j] = matrix[:, j] = row / abs(pivot)
    matrix[j, j] = -1 / pivot
