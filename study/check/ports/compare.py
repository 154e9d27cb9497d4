"""Two programs compared: record, measure, decide; then locate and advise; and words last."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from typing import Any

from study.check.gradients.call import Options
from study.check.ports.advise.explain import Explanation, explain
from study.check.ports.decide.decision import Measurements, decide
from study.check.ports.decide.measure import measure
from study.check.ports.locate.search import refuse_unseen
from study.check.ports.record.recording import recorded
from study.check.ports.record.side import Holdings
from study.check.ports.verdict import SIDES, PortVerdict
from study.check.ports.wording import worded
from study.check.running.caller import Guard, quietly
from study.check.verdict import Outcome
from study.errors import BadInput, described


def compare(
    first: Callable, second: Callable, *args: Any, gradients: bool = True, rtol: float = 0
) -> PortVerdict:
    """The verdict that `assert_same` gives, without the AssertionError and the warnings."""
    return compare_guarded([first, second], args, gradients, rtol, [nullcontext, nullcontext])


def compare_guarded(
    functions: Sequence[Callable],
    args: tuple,
    gradients: bool,
    rtol: float,
    guards: Sequence[Guard],
) -> PortVerdict:
    """The same verdict, with each call of either function inside its guard."""
    rtol = Options(rtol=rtol).rtol  # which refuses what the checker does
    with ExitStack() as stack, quietly():
        recordings = []
        for name, function, guard in zip(SIDES, functions, guards, strict=True):
            around = Holdings(function, args)
            stack.enter_context(around)
            around.refuse_lazy_modules()
            recordings.append(recorded(name, function, args, around, guard))
        found = measure(recordings, gradients, rtol)
        decision = decide(found)
        explanation = _explained(found) if decision.outcome is Outcome.FAIL else Explanation()
        return worded(found, decision, explanation)


def _explained(found: Measurements) -> Explanation:
    """The differences behind a FAIL. A fault of ours in finding them must not cost the verdict."""
    comparison = found.gradients or found.values
    try:
        refuse_unseen(comparison)
        return explain(comparison)
    except BadInput:
        raise
    except Exception as error:
        return Explanation(is_complete=False, failure=described(error))
