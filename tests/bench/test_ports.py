"""The benchmark's pair of transformers, at a size that takes no time."""

import pytest

from study.bench import ports


@pytest.mark.parametrize("with_slip", [False, True])
def test_the_pair_gets_the_verdict_that_is_timed(with_slip):
    timing = ports.transformer(2, with_slip, width=8)
    assert (timing.weights, timing.with_slip) == (2 * 872, with_slip) and timing.seconds > 0


def test_the_baseline_runs_the_same_pair():
    right, slipped = (ports.baseline(2, with_slip, width=8) for with_slip in (False, True))
    assert right.gap < 1e-5 < slipped.gap
    assert not slipped.is_close
