"""Which part of a wrong derivative is at fault: a hand-written rule, or a block of a Jacobian."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from study.check import leniency, modes, progress
from study.check.claim import Claim
from study.check.conduct import Endless
from study.check.estimate import estimate
from study.check.finding import Entries, Finding, Point, Whose
from study.check.frameworks.autodiff import RuleCall
from study.check.gather import gather, near
from study.check.trace.places import is_editable
from study.check.trees import from_real, is_float
from study.errors import BadInput, CallFailed

MOST_CALLS = 64  # of rules, that are looked at alone
MOST_ROWS = 64  # of a Jacobian, likewise
SCREENED = 2000  # entries, from which on a rule must look wrong by differences to be replayed


@dataclass(frozen=True)
class WrongRule:
    call: RuleCall
    claim: Claim  # about the rule alone
    findings: list[Finding]
    harmed: tuple[str, ...]  # the arguments and parameters of the whole whose gradients it spoils


def alone(claim: Claim, point: Point, only_users: bool = False) -> Iterator[tuple[RuleCall, Claim]]:
    """Each call of a hand-written rule, on the inputs that it got. Unlike calls come first."""
    assert claim.autodiff is not None
    try:
        calls = claim.autodiff.rule_calls(claim.function, point.values)
    except CallFailed:  # which loses only the blame
        calls = []
    finally:
        claim.function.surroundings.put_back()
    calls = [call for call in calls if not only_users or is_editable(call.place)]
    kinds = [kind_of(call) for call in calls]
    order = sorted(range(len(calls)), key=lambda k: kinds.index(kinds[k]) != k)
    for call in (calls[k] for k in order[:MOST_CALLS]):
        program = replace(call.program, guard=claim.function.guard)
        where = f"the inputs that it got at {point.name}"
        yield call, modes.reverse_mode(call.names, call.values, program, claim.options, where)


def kind_of(call: RuleCall) -> tuple:
    """Calls of one kind have the same rule, shapes and settings."""
    forms = (x.shape if is_float(x) else repr(x)[:80] for x in call.values)
    return call.place, *forms


def wrong_rule(claim: Claim, point: Point, is_slight: bool) -> WrongRule | None:
    """The first rule that is wrong by itself, at a point where the whole has a gap.

    A library's rule may rely on its callers, so it is not blamed for a gap that `is_slight`.
    """
    if is_slight and not claim.graph.has_users_rules:
        return None
    calls = alone(claim, point, only_users=is_slight)
    for call, own in calls:
        progress.report(f"the rule {call.name} alone")
        with suppress(BadInput, CallFailed, Endless), own.function.surroundings:
            if not _looks_wrong(own):
                continue
            findings = gather(own)
            leniency.allow_rtol(own, findings)
            leniency.allow_for_solver(own, findings)
            wrong = [f for f in findings if f.fails and f.point.whose is not Whose.FURTHER]
            is_far_solver = point.whose is Whose.FURTHER and leniency.iterates(own, findings[0])
            if wrong and not is_far_solver:
                again = [
                    each for each, one in calls if each.place == call.place and _looks_wrong(one)
                ]
                return WrongRule(call, own, findings, _harmed(claim, [call, *again], wrong[0]))
    return None


def _looks_wrong(claim: Claim) -> bool:
    if claim.entries.size < SCREENED:
        return any(finding.fails for finding in near(claim, claim.start))
    finding = estimate(claim, claim.start, "", groups=1)
    return bool(finding and (finding.fails or finding.suspect))


def _harmed(claim: Claim, calls: list[RuleCall], finding: Finding) -> tuple[str, ...]:
    """All that feeds the arguments by which these calls of one rule are wrong."""
    sources = set[int]()
    for call in calls:
        wrong = [k for k in call.fed_by if call.names[k] in finding.wrong_by] or list(call.fed_by)
        sources.update(*(call.fed_by[k] for k in wrong))
    return tuple(claim.names[k] for k in sorted(sources))


def wrong_blocks(claim: Claim, point: Point) -> list[str]:
    """For a Jacobian: the rows and columns of each argument that are wrong, a row at a time."""
    rows = Entries.of([f"result {k}" for k in range(len(point.incoming))], point.incoming)
    if rows.size > MOST_ROWS:
        return []
    wrong = np.zeros((rows.size, claim.entries.size), bool)
    for row, unit in enumerate(np.eye(rows.size)):
        pairs = zip(rows.blocks, point.incoming, strict=True)
        incoming = [from_real(unit[block], like) for block, like in pairs]
        with suppress(BadInput, CallFailed, Endless):
            finding = near(claim, point.with_incoming(incoming))[-1]
            wrong[row] = finding.off if not finding.entries.are_directions else False
    lines = []
    for result, own_rows in zip(rows.names, rows.blocks, strict=True):
        for name, columns in zip(claim.entries.names, claim.entries.blocks, strict=True):
            if (block := wrong[own_rows, columns]).any():
                of = f" of {result}" if len(rows.names) > 1 else ""
                where = (
                    f"{_runs('row', block.sum(axis=1))} and {_runs('column', block.sum(axis=0))}"
                )
                count = f"{block.sum()} of its {block.size} entries"
                lines.append(
                    f"The block{of} by {name} is wrong in {where}, counting from 0: {count}."
                )
    return lines


def _runs(noun: str, chosen: np.ndarray) -> str:
    """As in "row 2", or "rows 0 to 3, 7"."""
    at = np.flatnonzero(chosen)
    runs = np.split(at, np.flatnonzero(np.diff(at) > 1) + 1)
    texts = [str(run[0]) if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs]
    return f"{noun}{'s' * (len(at) > 1)} {', '.join(texts)}"
