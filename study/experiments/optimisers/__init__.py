"""Do they train alike? Five optimisers three ways, and those of one name in PyTorch and Optax."""

from study.experiments.models.blame import Broken
from study.experiments.optimisers import destinations, matched, namesakes, porting
from study.experiments.optimisers.course import RATE, SHARED_STEPS, Course
from study.experiments.optimisers.running import in_precision
from study.fit import builtin
from study.fit.descent.trajectory import SIX_DIGITS
from study.results.optimisers import Optimisers


@in_precision("float64")
def study() -> Optimisers:
    problem = builtin.diabetes()
    course, pairs, left_out = Course.of(problem), [], {}
    for calls in namesakes.CALLS:
        try:
            pairs.append(namesakes.study(calls, course))
        except Broken as broken:
            library, fault = broken.args
            left_out[calls.name] = f"In {library} {fault}"
    return Optimisers(
        data=problem.name,
        rate=RATE,
        rate_limit=course.rate_limit,
        optimum=course.optimum.tolist(),
        steps=destinations.STEPS,
        charted_steps=destinations.CHARTED_STEPS,
        last_stretch=destinations.LAST_STRETCH,
        shared_steps=SHARED_STEPS,
        same_within=namesakes.SAME_WITHIN,
        close_within=namesakes.CLOSE_WITHIN,
        arrived_within=SIX_DIGITS,
        matched=[matched.check(name, course.shared_gradients()) for name in matched.SETTINGS],
        namesakes=pairs,
        left_out=left_out,
        port_trials=porting.TRIALS,
    )


def failures(found: Optimisers) -> list[str]:
    """Only the matched rules can fail a run. What the libraries do by default is a finding."""
    return [
        f"{method} fails on the {rule.name} optimiser: {fault}"
        for rule in found.matched
        for method, fault in rule.faults.items()
    ]
