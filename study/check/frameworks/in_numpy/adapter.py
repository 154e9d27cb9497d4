"""NumPy, as the checker and the study run it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from study.check.frameworks.framework import Framework

if TYPE_CHECKING:
    from study.check.exact.tape import Tape
    from study.check.frameworks.program import Program


def _run(program: "Program", values: Sequence[Any], own: bool) -> list:
    """NumPy works in the precision that it is given, so a rerun needs only wide values."""
    with program.entered(values, own) as arguments:
        return program(arguments)


def _replay(program: "Program", _: "Tape", values: Sequence[Any], cells: list) -> list:
    from study.check.frameworks.in_numpy import replay
    from study.check.frameworks.in_numpy.conversions import conversions_caught

    with program.entered(values) as arguments, conversions_caught(program.surroundings.functions):
        return program(replay.traced_arguments(arguments, cells))


NUMPY = Framework("NumPy", lambda values, device: values[()], _run, _replay)
