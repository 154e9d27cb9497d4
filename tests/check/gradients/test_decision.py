"""The rule, on measurements that are made up. Each has two arrays of one entry."""

import numpy as np
import pytest

from study.check.gradients.decision import Excuse, decide
from study.check.gradients.measurement import Entries, Measurement, Point, Stability, Whose
from study.check.verdict import Evidence

GIVEN, BESIDE, OURS = Whose
ENTRIES = Entries.of(["small", "large"], [np.ones(1), np.ones(1)])


def at(whose, error=0, doubt=1e-15, true=1.0, received=None, **more):
    """The numbers are those of the first array. The second's gradient is 1e7, and right."""
    true, error = np.array([true, 1e7]), np.array([error, 0.0])
    received = true + error if received is None else np.array([received, 1e7])
    numbers = np.zeros(2), true, received, error, np.array([doubt, 1e-8]), np.abs(true)
    point = Point(whose.value, [], [], whose)
    return Measurement(point, ENTRIES, Evidence.PROOF, np.dtype(float), *numbers, **more)


CLIPPED, KINK = {"guarded": np.array([True, False])}, {"doubt": np.inf, "kinks": ()}
SETTLED, UNSETTLED = {"has_converged": True}, {"has_converged": False}
CASES = {  # the measurements, the tolerance, the outcome, the excuses, and how many points agree
    "right": ([at(GIVEN), at(OURS)], 0, "PASS", [], 2),
    "an error within its doubt": ([at(GIVEN, 1e-16)], 0, "PASS", [], 1),
    "the least gap": ([at(GIVEN, 1e-14)], 0, "FAIL", [], 0),
    "a gap within the tolerance": ([at(GIVEN, 1e-6)], 1e-5, "PASS", [], 1),
    "missing beside a larger array": ([at(GIVEN, -1)], 1e-5, "FAIL", [], 0),
    "a gap where the truth is 0": ([at(GIVEN, 1e-9, true=0)], 1e-5, "FAIL", [], 0),
    "a kink": ([at(GIVEN, 1, **KINK), at(BESIDE)], 0, "PASS", [], 1),
    "wrong beside a kink": ([at(GIVEN, **KINK), at(BESIDE, 1e-9)], 0, "FAIL", [], 0),
    "wrong at our point": ([at(GIVEN), at(OURS, 1e-5)], 0, "FAIL", [], 1),
    "slightly so": ([at(GIVEN), at(OURS, 1e-7)], 0, "PASS", [Excuse.SMALL], 1),
    "saturated there": ([at(GIVEN), at(OURS, 1e-20, 0, 1e-20)], 0, "PASS", [Excuse.SMALL], 1),
    "behind a clip": ([at(GIVEN), at(OURS, 1, **CLIPPED)], 0, "PASS", [Excuse.GUARDED], 1),
    "approximate": ([at(GIVEN, 1e-6), at(OURS, 1)], 1e-5, "PASS", [Excuse.APPROXIMATE], 1),
    "converged there": ([at(GIVEN, 1e-6), at(OURS, 1, **SETTLED)], 1e-5, "FAIL", [], 1),
    "more loosely": ([at(GIVEN), at(OURS, 1e-3, **SETTLED)], 1e-5, "PASS", [Excuse.APPROXIMATE], 1),
    "not converged": ([at(GIVEN), at(OURS, 1, **UNSETTLED)], 1e-5, "PASS", [Excuse.APPROXIMATE], 1),
    "a tolerance that is not needed": ([at(GIVEN), at(OURS, 1)], 1e-5, "FAIL", [], 1),
    "NaN": ([at(GIVEN, received=np.nan)], 0, "UNSTABLE", [], 1),
    "NaN at our point": ([at(GIVEN), at(OURS, received=np.nan)], 0, "PASS", [], 2),
    "NaN, and wrong": ([at(GIVEN, received=np.nan), at(OURS, 1)], 0, "FAIL", [], 1),
    "half the digits lost": ([at(GIVEN, stability=Stability(7, 15))], 0, "UNSTABLE", [], 1),
    "as the tolerance allows": ([at(GIVEN, stability=Stability(7, 15))], 1e-5, "PASS", [], 1),
    "as the problem does": ([at(GIVEN, stability=Stability(2, 3))], 0, "PASS", [], 1),
    "too blunt": ([at(GIVEN, doubt=1e6, true=1e7)], 0, "INCONCLUSIVE", [], 0),
    "blind to one array": ([at(GIVEN, doubt=0.6)], 0, "INCONCLUSIVE", [], 0),
    "whose gradient is 0": ([at(GIVEN, doubt=0.6, true=0)], 0, "PASS", [], 1),
    "sharp only far off": ([at(GIVEN, doubt=0.6), at(OURS)], 0, "INCONCLUSIVE", [], 1),
}


@pytest.mark.parametrize("case", CASES)
def test_the_rule(case):
    measurements, tolerance, outcome, excuses, agreeing = CASES[case]
    decision = decide(measurements, tolerance)
    assert decision.outcome.value == outcome
    assert [excuse for _, excuse in decision.excused] == excuses
    assert len(decision.agreeing) == agreeing


def test_a_pass_that_needs_the_tolerance_is_no_proof():
    assert decide([at(GIVEN), at(OURS)], 1e-5).is_proved
    assert not decide([at(GIVEN), at(OURS, 1e-6)], 1e-5).is_proved
    assert not decide([at(GIVEN), at(OURS, 1e-3)], 1e-5).is_proved
