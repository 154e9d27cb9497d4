"""`gradstudy check`, and `compare --with`: the loss and the gradient in one file."""

import inspect
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

from study.check.files.discovery import functions_in, lookalikes
from study.check.files.loader import Script, in_child, parsed
from study.check.files.siblings import Siblings
from study.check.frameworks import Library
from study.check.gradients.call import Options
from study.check.gradients.least_squares.loss import LOSSES, SquaredError
from study.check.gradients.least_squares.method import LocalMethod
from study.check.gradients.least_squares.probe import Probe
from study.check.infer import choice
from study.check.infer.request import Request
from study.check.mistakes import Mistake
from study.check.running import progress
from study.check.verdict import Verdict
from study.errors import BadInput

CELL = """\
from study import assert_gradient
assert_gradient(gradient, w, X, y, loss=loss)"""


@dataclass(frozen=True)
class UserFile(Script):
    """A file with a gradient to check."""

    loss: str | None  # a function in the file, or a convention of least squares
    device: str

    @classmethod
    def parse(cls, text: str, loss: str | None, timeout: float, device: str) -> "UserFile":
        """From FILE.py or FILE.py:function."""
        return cls(*parsed(text, "gradient(w, X, y)", CELL), timeout, loss, device)

    def check(self, options: Options, table: list[Probe] | None) -> Verdict:
        terminal = os.ttyname(2) if os.isatty(2) else os.devnull
        return in_child([self], self.check_here, options, table, terminal)

    def check_here(
        self, options: Options, table: list[Probe] | None = None, terminal: str = os.devnull
    ) -> Verdict:
        """In this process, which is meant to be a child. Progress is shown at `terminal`."""
        module, request = self._run()
        request = replace(request, options=options, table=table)
        if isinstance(example := getattr(module, "example", None), Mapping):
            request = replace(request, arguments=dict(example)).by(getattr(module, "wrt", None))
        if request.gradient is None:  # its code may name neither framework
            imported = [each for each in Library if each.name.lower() in sys.modules]
            request = replace(request, library=imported[-1])
        with Path(terminal).open("w") as stream, progress.shown(stream):
            verdict = choice.verdict_for(request)
        others = lookalikes(module, *request.functions) if len(request.functions) == 1 else []
        if not others:
            return verdict
        if verdict.cause is Mistake.UNKNOWN and verdict.assumes_least_squares and not self.loss:
            raise BadInput(
                f"It is not the gradient of least squares. If {' or '.join(others)} is its "
                "loss, give --loss NAME; if it is meant to be, give --loss half-mean."
            )
        how = (
            "the loss, give --loss NAME"
            if request.gradient is not None
            else f"its gradient, give {self.name}:NAME"
        )
        return verdict.adding(f"Not used: {', '.join(others)}. If that is {how}.")

    def load(self, probe: Probe, watched: bool = True) -> tuple[LocalMethod, SquaredError]:
        """As least squares, in this process. Calls that are timed are not `watched` for hangs."""
        _, request = self._run(watched)
        method, held_to = choice.for_the_study(
            replace(request, options=Options(dtype="float64"), table=[probe])
        )
        sources = []
        for function in request.functions:
            with suppress(OSError, TypeError):  # not everything callable has source
                sources.append(inspect.getsource(function))
        about = replace(method.about, name=self.name, source="\n\n".join(dict.fromkeys(sources)))
        return replace(method, about=about), held_to

    def _run(self, watched: bool = True) -> tuple[ModuleType, Request]:
        siblings = Siblings(self.path)
        module, guard = self.module(siblings), self.guard(siblings, is_timed=watched)
        convention = next((each for each in LOSSES if each.name == self.loss), None)
        gradient, loss = functions_in(
            module, self.name, self.function, None if convention else self.loss
        )
        request = Request(
            gradient, loss, convention=convention, device=self.device, patience=self.timeout
        )
        return module, replace(request, guard=guard) if watched or siblings.clash else request
