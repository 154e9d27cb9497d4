"""The real floating-point value of each operation beside the exact one.

That shows where the digits went. It also guards the user: if an operation's real result is far
from ours though its inputs were good, then it is our rule that is wrong.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from study.check.trace.cells import Cells
from study.check.trace.places import Operation
from study.check.trace.tape import Settings, Tape, Unreplayable
from study.check.trees import finfo

LEEWAY = 1000  # by which one operation may magnify errors, against its largest number


@dataclass(frozen=True)
class Culprit:
    operation: Operation
    real: float
    exact: float
    chain: tuple[str, ...] = ()  # every operation that the error came through, or came from


class AuditedTape(Tape):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.made: dict[int, tuple[Operation, float]] = {}  # cell: its maker and its real value
        self.first = 0

    def begin(self, operation: Operation) -> None:
        super().begin(operation)
        self.first = self.size

    def reals(self, cells: Cells, dtype: object) -> np.ndarray:
        """Inputs and constants are their own real values."""
        exact = zip(cells.ids.ravel().tolist(), cells.floats().ravel().tolist(), strict=True)
        values = [self.made[cell][1] if cell in self.made else value for cell, value in exact]
        with np.errstate(over="ignore"):
            return np.array(values).astype(dtype).reshape(cells.shape)  # type: ignore[call-overload]

    def witness(self, inputs: Sequence[Cells], output: Cells, real: np.ndarray) -> None:
        """Called after each of the framework's operations, with what it really returned."""
        ids, values = output.ids.ravel(), real.astype(np.float64).ravel()
        for cell, value in zip(ids.tolist(), values.tolist(), strict=True):
            if cell >= self.first:
                self.made[cell] = self.operation, value
        doubt = max([float(self._errors(x.ids).max(initial=0)) for x in inputs], default=0)
        exact = self.floats(ids)
        sizes = np.abs(np.concatenate([exact, *(x.floats().ravel() for x in inputs)]))
        info = finfo(real.dtype)
        allowed = LEEWAY * (doubt + float(info.eps)) * sizes[np.isfinite(sizes)].max(initial=0)
        both = np.isfinite(values) & np.isfinite(exact)
        if doubt < 1 / LEEWAY and (np.abs(values - exact)[both] > allowed + float(info.tiny)).any():
            raise Unreplayable(f"{self.operation} does not return what our rule for it gives")

    @np.errstate(all="ignore")
    def _errors(self, ids: np.ndarray) -> np.ndarray:
        """Relative, with 1 for no correct digit, and 2 for NaN or an infinity that isn't due."""
        exact, real = self.floats(ids), self.reals(Cells(self, ids), np.float64)
        errors = np.where(real == exact, 0, np.fmin(np.abs(real / exact - 1), 1))
        return np.where(np.isfinite(real) | ((real == exact) & ~self.finite[ids]), errors, 2)

    def culprit(self, cell: int, roundoff: float) -> Culprit | None:
        """Follows the worst error back from `cell`, to the operation that raised it the most."""
        found, most, chain = None, 16.0, []
        while cell in self.made:
            sources, (operation, real) = self._sources(cell), self.made[cell]
            chain.append(operation.name)
            errors = self._errors(sources)
            error = float(self._errors(np.array([cell]))[0])
            growth = error / max(errors.max(initial=0), roundoff)
            if growth > most:
                found, most = Culprit(operation, real, float(self.values[cell])), growth
            if not len(sources):
                break
            cell = int(sources[errors.argmax()])
        return found and replace(found, chain=tuple(chain))

    def _sources(self, cell: int) -> np.ndarray:
        """The nearest cells with a real value: one operation may be several steps."""
        found, waiting, seen = list[int](), [cell], set[int]()
        while waiting:
            inner = waiting.pop()
            step = self.steps[bisect_right(self.steps, inner, key=lambda step: step.first) - 1]
            if step.first <= inner < step.first + step.count:
                for source in set(step.sources(inner - step.first).tolist()) - seen:
                    seen.add(source)
                    (found if source in self.made else waiting).append(source)
        return np.array(found, int)
