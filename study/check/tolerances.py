"""Every number that a verdict on a gradient turns on. docs/replay.md gives the reasons."""

import numpy as np

# The rule:
SOLVER_GAP = 1e-5  # the tolerance where code iterates
ENTRY_GAP = 1e-3  # but then no entry may be off by this share and that much more, as in `gradcheck`
FAR_GAP = 1e-6  # a smaller gap at a point of ours is only a remark
FAR_SOLVER_GAP = 0.01  # and where there is a tolerance: a solver's steps were chosen for the user's
SHARP = 0.01  # a check counts only if it would have shown an error of this share
NOTHING = 1e-100  # a gradient that is zero is pinned down to this
NONLINEAR = 1e-3  # an adaptive solver's rule is not quite linear in its cotangent
FAR_SCALES = 2.0**16, 2.0**-24  # of a cotangent, as from a scaled loss or from a mean

# The points:
BESIDE = 2.0**-10  # how far off a kink it is judged, as a share of the values' size
LARGE_MODEL = 200_000  # entries, from which on there are few directions and one point of ours

# The doubt in a replay:
SHORT_BITS = 12  # a constant with no more bits than this is taken as it stands
CONSTANT_ULPS = 2  # any other stands for all numbers within this many epsilons
LAST_BITS = 4  # formulas that differ by fewer epsilons than this count as one
SHAKEN_MARGIN = 8  # by which a gap must exceed what moving the constants does to it
OTHER_WAY = 8  # how many times worse than the true gradient's steps unseen code may round
MANY_SIDES = 24  # from which the gradient must have one limit, before a tie is called smooth
OFF_TIE_SLACK = 2.0**-100  # what a step off a tie can do to a slope that is continuous
EIGENVALUES_APART = 256  # epsilons of the largest: a kernel can't tell closer ones apart

# Whether the real run bears a replay out:
ORDINARY_ROUNDINGS = 64  # a real result that is further off than this must be accounted for
LEEWAY = 200  # by which one operation may magnify errors, against its largest number
KERNEL_ERROR = 2.0**-22  # a framework's special functions may be no better, even in float64
SAME_SLOPE = 1e-8  # the share of a slope's usual size, within which it is the same slope
BLUNT_SLOPE = 1e-3  # a difference with more doubt than this share bears nothing out

# The doubt in differences:
ESTIMATE_MARGIN = 16  # by which a gradient must miss a difference's own error estimate
KINK_MARGIN = 16  # and, where eigenvalues meet, the spread of the slopes around the point
SETTLED = 1e-8  # a slope whose doubt is under this share of its usual size needs no further step
ALIKE = 1e3  # arrays share a direction only if their effects are within this factor of each other
ROUNDED_CONSTANTS = 2e-6  # what constants in float32 may do to a rerun in float64
RERUN_DIGITS = 4  # that a rerun can ask for: in a lower precision some corners go the other way

# What counts as iterating:
SMALL_STEP, CONVERGED = 0.25, 1e-4  # shares of its size by which a result changes in a round
NARROWING = 0.01  # the share of its first gap that a bisection's last one is under
LOOP_ROUNDS = 4  # without a replay: a line of the user's that runs so often is in a loop

# What counts as a clip against overflow:
TINY_LIMIT = 1e-4  # a limit this near to 0 or ±1 is there to keep a logarithm or a quotient finite
EXPONENT_LIMIT = 10  # so is one this large, on its way into an exponential
HUGE_LIMIT = 1e6  # and one this large, wherever it goes

# What explains a gap:
CLOSED = 1e-3  # the share of it that undoing a mistake may leave, as the constants' own doubt
APPROXIMATE = 0.1  # a gradient that is off by less than this share may be so on purpose


def cancellation(roundoff: float) -> float:
    """The share of a gradient's largest entry that unseen code may lose by cancelling terms.

    That is three tenths of its digits, but at most three. The usual GELU loses nearly two.
    """
    return roundoff * float(np.clip(roundoff**-0.3, OTHER_WAY, 1000))
