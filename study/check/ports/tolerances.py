"""The numbers that decide a verdict on two programs. A gap is a share of a result's size."""

EPSILON_32, EPSILON_64 = 2.0**-23, 2.0**-52

# Agreement in float64
TIGHT = 1e-12  # float64's rounding stays below this, unless the sums are ill-conditioned
JIGGLES = (16, -13, 11, -7, 5, -3)  # moves of the sources that measure it, in units of ε
MARGIN = 16  # a gap may be this many times what such a move does
LOOSEST = 1e-7  # but beyond this gap, agreement means too little. Each entry is held to it too
UNDER_A_KERNEL = 64 * EPSILON_64  # of its input: what `erf` or `tanh` loses in its tail
SMALLEST_GRADIENT = 1e-3  # one that is 0 but for rounding is judged by this share of the largest

# Tables and constants that were worked out in a narrower float
TABLE_ROUNDINGS = 16  # that an entry may have been through, for two tables to count as one
MOST_CANCELLED = 1e3  # how much larger than an entry the terms that made it may have been
TABLE_TRIES = 5  # runs with the tables rounded once more, which measure what that does
TABLE_MARGIN = 4  # a gap may be this many times as large
LOOSEST_WITH_TABLES = 1e-3

# Gradients that differ only at these very inputs
NUDGE = 1e-6  # how far the inputs are moved, to step off a kink or off a mask's 0 and 1
KINK_MARGIN = 10  # at a kink, the gap is at most this many times the gradient's jump

# As the programs are written
RUIN = 30  # an error of this many times √ε has lost far more than half the digits: 0.01 in float32
MUCH_WORSE = 10  # times the other's error, for a cast to be what sets the two apart
