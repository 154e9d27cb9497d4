"""What the tests of ports share. They use few shapes, as JAX compiles anew for each."""

import numpy as np
import pytest

from study.check.ports.compare import compare
from study.check.verdict import Outcome


def import_nnx():
    """Flax's NNX can't be imported beside every release of JAX."""
    return pytest.importorskip("flax.nnx", exc_type=ImportError)


def normal(*shape):
    """The same numbers for one shape, whichever tests are run."""
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def plain(tensor):
    return tensor.detach().numpy().copy()


def passing(first, second, *args):
    verdict = compare(first, second, *args)
    assert verdict.outcome is Outcome.PASS, verdict
    return verdict


def the_difference(first, second, *args):
    """The only one that there is."""
    verdict = compare(first, second, *args)
    assert verdict.outcome is Outcome.FAIL and len(verdict.differences) == 1, verdict
    return verdict.differences[0]


def marks(difference):
    """The comments on the two lines that are blamed."""
    spots = difference.first, difference.second
    return tuple(spot.place.code.partition("# ")[2] for spot in spots)


def caveats(verdict):
    return {remark.kind for remark in verdict.caveats}
