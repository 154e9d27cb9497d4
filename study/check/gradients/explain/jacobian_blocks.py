"""Which part of a wrong Jacobian is at fault."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from study.check.gradients import modes
from study.check.gradients.call import Call
from study.check.gradients.claim import Claim
from study.check.gradients.decision import decide
from study.check.gradients.evidence import gather, near
from study.check.gradients.finding import WrongBlock
from study.check.gradients.measurement import Entries, Point
from study.check.running.loop_limit import Endless
from study.check.running.trees import from_real
from study.check.verdict import Outcome
from study.errors import BadInput, CallFailed

MOST_ROWS = 64  # that are looked at one by one


def is_transposed(call: Call, claim: Claim) -> bool:
    """Whether a square Jacobian passes once its rows are read as columns."""
    if len(claim.start.weights) != claim.entries.size:
        return False
    decision = decide(gather(modes.of_jacobian(call, transposed=True)), claim.options.rtol)
    return decision.outcome is Outcome.PASS


def wrong_blocks(claim: Claim, point: Point, result_names: Sequence[str]) -> list[WrongBlock]:
    """The blocks that are wrong, each with its wrong rows and columns.

    An incoming gradient that is zero but in some rows shows the errors of those rows alone.
    """
    height = len(point.weights)
    results = Entries.of(result_names, point.incoming) if result_names else None
    spans = results.blocks if results else [slice(0, height)]
    found = []
    for result, span in zip(result_names or [""], spans, strict=True):
        rows = range(height)[span]
        wrong = _wrong_columns(claim, point, rows)
        if not wrong.any():
            continue
        are_few = height <= MOST_ROWS
        by_row = [_wrong_columns(claim, point, [row]) for row in rows] if are_few else []
        for by, columns in zip(claim.entries.names, claim.entries.blocks, strict=True):
            if wrong[columns].any():
                own = [k for k, row in enumerate(by_row) if row[columns].any()]
                own = own or [_first_wrong(claim, point, rows, columns) - rows.start]
                at = np.array(own), np.flatnonzero(wrong[columns])
                found.append(WrongBlock(result, by, *at, has_all_rows=are_few))
    return found


def _wrong_columns(claim: Claim, point: Point, rows: Sequence[int]) -> np.ndarray:
    weights = np.zeros(len(point.weights))
    weights[rows] = point.weights[rows]
    spans = Entries.of([""] * len(point.incoming), point.incoming).blocks
    pairs = zip(spans, point.incoming, strict=True)
    incoming = [from_real(weights[span], like) for span, like in pairs]
    with suppress(BadInput, CallFailed, Endless):
        measurements = near(claim, point.with_incoming(incoming))
        if not measurements[0].entries.are_directions:
            return np.any([measurement.off for measurement in measurements], axis=0)
    return np.zeros(claim.entries.size, bool)


def _first_wrong(claim: Claim, point: Point, rows: range, columns: slice) -> int:
    """The first of these rows that is wrong in these columns, found by halving."""
    while len(rows) > 1:
        upper, lower = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        rows = upper if _wrong_columns(claim, point, upper)[columns].any() else lower
    return rows[0]
