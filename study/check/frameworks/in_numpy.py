"""NumPy, as the checker and the study run it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from study.check.frameworks.record import Framework

if TYPE_CHECKING:
    from study.check.program import Program
    from study.check.trace.tape import Tape


def _run(program: "Program", values: Sequence[Any], own: bool) -> list:
    """NumPy works in the precision that it is given, so a rerun needs only wide values."""
    with program.entered(values, own) as arguments:
        return program(arguments)


def _replay(program: "Program", _: "Tape", values: Sequence[Any], cells: list) -> list:
    from study.check.trace import of_numpy
    from study.check.trace.patches import stand_ins

    with program.entered(values) as arguments, stand_ins(program.surroundings.functions):
        return program(of_numpy.traced_arguments(arguments, cells))


NUMPY = Framework("NumPy", lambda values, device: values[()], _run, _replay)
