"""A small survey of planted faults, for the tests of the survey and of the guide."""

from dataclasses import replace
from functools import cache

from study.experiments.disagreements.cases import Case
from study.experiments.disagreements.namesakes import Namesake
from study.experiments.disagreements.remedies import Remedy
from study.experiments.disagreements.survey import survey

# exp(x), with a slope that is rounded away beside 1 in a way that no compiler may undo.
LOSSY = "x.detach().exp() + (x - x.detach()) * (x.detach().exp() + 1 - 1)"
PLANTED = Case("planted", "exp(x)", "jnp.exp(x)", LOSSY, [0], (-70, 5))
CASES = [
    Case("sound", "sin(x)", "jnp.sin(x)", "torch.sin(x)", [0], (-200, 200)),
    Case("absent", "x", "jnp.no_such_thing(x)", "x"),
    PLANTED,
    replace(PLANTED, name="unexplained"),
    Case("kinked", "abs(x)", "jnp.where(x >= 0, x, -x)", "torch.where(x > 0, x, -x)", [0]),
    Case("shifted", "x", "x + 0", "x + 1"),
]
MEANINGS = {"doubles": "2 * x", "triples": "3 * x"}
NAMESAKES = [
    Namesake("twice", [[1]], "2 * x", "5 * x", "x * 5", "x * 7", MEANINGS),
    Namesake("alike", [[1]], "3 * x", "3 * x", "2 * x", "3 * x", MEANINGS),
]
REMEDIES = [
    Remedy("planted", -30, "Planted.", "jnp.exp(x)", "x.exp()"),
    Remedy("planted", -21, "In vain.", torch=f"torch.where(x < -15, x.exp(), {LOSSY})"),
    Remedy("sound", -30, "Mended long ago.", torch="x.sin()"),
]
OTHER_CHOICES = {"kinked": ("jnp.where(x <= 0, -x, x)", "x * x.sign()")}


@cache
def planted_survey():
    return survey(CASES, NAMESAKES, REMEDIES, OTHER_CHOICES)
