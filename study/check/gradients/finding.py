"""The decision on one claim, with all that explains it. It has no words yet."""

from dataclasses import dataclass

import numpy as np

from study.check.gradients.claim import Claim, Mode
from study.check.gradients.decision import Decision
from study.check.mistakes import Diagnosis, Mistake
from study.check.running.source_lines import Place
from study.check.verdict import Outcome


@dataclass(frozen=True)
class WrongRule:
    """A custom rule that fails by itself."""

    name: str
    place: Place | None
    harmed: tuple[str, ...] = ()  # the arguments and parameters whose gradients it spoils


@dataclass(frozen=True)
class WrongBlock:
    """The slopes of one result by one argument. Rows and columns count their entries."""

    result: str  # empty if there is only one
    by: str
    rows: np.ndarray
    columns: np.ndarray
    has_all_rows: bool  # or only the first that is wrong


@dataclass(frozen=True)
class Finding:
    claim: Claim | None  # None, if there are only the probes of least squares
    decision: Decision  # it has no measurements if the code broke its contract
    diagnosis: Diagnosis | None = None
    rule: WrongRule | None = None
    blocks: tuple[WrongBlock, ...] = ()  # of a Jacobian
    written_to: str | None = None  # an argument that the loss itself writes to
    has_loop: bool = False  # which may be a solver's that stops too early
    skipped: tuple[str, ...] = ()  # probes that would have been too slow
    no_reverse_mode: str = ""  # the error that left only forward mode to check
    is_of_losses_rule: bool = False  # the gradient by hand passes, and the loss's own rule doesn't
    trouble: str = ""  # an error of ours, which cut the explanation short

    @property
    def outcome(self) -> Outcome:
        return self.decision.outcome

    @property
    def mode(self) -> Mode:
        return self.claim.mode if self.claim else Mode.GRADIENT

    @property
    def mistake(self) -> Mistake | None:
        return self.diagnosis.mistake if self.diagnosis else None

    @property
    def wrong_by(self) -> tuple[str, ...]:
        """The arguments and parameters whose derivative is wrong."""
        if self.rule and self.rule.harmed:
            return self.rule.harmed
        failed = self.decision.failed
        return failed[0].wrong_by(self.decision.tolerance) if failed else ()
