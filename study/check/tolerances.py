"""Every margin that a verdict turns on, in one place. docs/replay.md gives the reasons."""

import numpy as np

SHARP = 0.01  # a check counts only if it would have shown an error of this share
NOTHING = 1e-100  # a gradient that is zero is pinned down to this

# Where the truth comes from a replay:
LAST_BITS = 4  # formulas that differ by fewer epsilons than this count as one
SHAKEN_MARGIN = 8  # by which a gap must exceed what moving the constants does to it
OTHER_WAY = 8  # how many times worse than the true gradient's steps unseen code may round
ORDINARY_ROUNDINGS = 64  # a real result that is further off than this must be accounted for
KERNEL_ERROR = 2.0**-22  # a framework's special functions may be no better, even in float64

# Where it comes from differences:
ESTIMATE_MARGIN = 16  # by which a gradient must miss a difference's own error estimate
KINK_MARGIN = 16  # and, where eigenvalues meet, the spread of the slopes around the point
ROUNDED_CONSTANTS = 2e-6  # what constants in float32 may do to a rerun in float64

# What is no fault:
FAR_GAP = 1e-6  # at a further point of ours
APPROXIMATE = 0.1  # a gradient that is off by less than this share may be so on purpose
SOLVER_GAP = 1e-5  # between a solver's implicit rule and the derivative of its iterations

# Where a mistake is named:
CLOSED = 1e-3  # the share of a gap that undoing it may leave, as the constants' own doubt


def cancellation(roundoff: float) -> float:
    """The share of a gradient's largest entry that unseen code may lose by cancelling terms.

    That is three tenths of its digits, but at most three. The usual GELU loses nearly two.
    """
    return roundoff * float(np.clip(roundoff**-0.3, OTHER_WAY, 1000))
