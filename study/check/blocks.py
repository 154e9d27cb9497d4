"""Which part of a wrong Jacobian is at fault."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from study.check import modes
from study.check.call import Call
from study.check.claim import Claim
from study.check.conduct import Endless
from study.check.decision import decide
from study.check.gather import gather, near
from study.check.measurement import Entries, Point
from study.check.trees import from_real
from study.check.verdict import Outcome
from study.errors import BadInput, CallFailed

MOST_ROWS = 64  # that are looked at one by one


@dataclass(frozen=True)
class WrongBlock:
    """The slopes of one result by one argument. Rows and columns count their entries."""

    result: str  # empty if there is only one
    by: str
    rows: np.ndarray
    columns: np.ndarray
    has_all_rows: bool  # or only the first that is wrong

    def described(self) -> str:
        of = f" of {self.result}" if self.result else ""
        rows = _runs("row", self.rows) + ("" if self.has_all_rows else " (and perhaps later ones)")
        where = f"{rows} and {_runs('column', self.columns)}"
        return f"The block{of} by {self.by} is wrong in {where}, counting from 0."


def is_transposed(call: Call, claim: Claim) -> bool:
    if len(claim.start.weights) != claim.entries.size:
        return False
    decision = decide(gather(modes.of_jacobian(call, transposed=True)), claim.options.rtol)
    return decision.outcome is Outcome.PASS


def wrong_blocks(claim: Claim, point: Point, result_names: Sequence[str]) -> list[WrongBlock]:
    """An incoming gradient that is zero but in some rows shows the errors of those rows alone."""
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
    """By halving."""
    while len(rows) > 1:
        upper, lower = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        rows = upper if _wrong_columns(claim, point, upper)[columns].any() else lower
    return rows[0]


def _runs(noun: str, at: np.ndarray) -> str:
    """As in "row 2", or "rows 0 to 3, 7"."""
    runs = np.split(at, np.flatnonzero(np.diff(at) > 1) + 1)
    texts = [str(run[0]) if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs]
    return f"{noun}{'s' * (len(at) > 1)} {', '.join(texts)}"
