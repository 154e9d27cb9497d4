"""The guide's entries for optimisers."""

from study.report.guide import float32
from study.report.guide.entry import (
    GuideEntry,
    Note,
    both_calls,
    in_order,
    led,
    share,
    to_do_as_the_other,
)
from study.report.words import count
from study.results.optimisers import Namesakes, Optimisers, OptimiserSide, StepMatch


def entries(found: Optimisers) -> list[GuideEntry]:
    return in_order(_entry(pair, count(found.shared_steps, "step")) for pair in found.namesakes)


def _entry(pair: Namesakes, steps: str) -> GuideEntry:
    sides, comparison = (pair.optax, pair.torch), pair.comparison
    libraries = [side.library for side in sides]
    calls = both_calls([side.call for side in sides], libraries)
    if comparison.match is StepMatch.SAME:
        agree = f"Handed the same gradients, they take the same {steps} in float64."
        is_same = float32.all_agree(pair.trials)
        lead = "The same." if is_same and pair.trials else "The same in float64."
        text = led(lead, agree, float32.agreement(pair.trials), float32.disagreement(pair.trials))
        return GuideEntry(pair.name, calls, [Note("" if is_same else "different in float32", text)])
    if comparison.match is StepMatch.CLOSE:
        tag = "slightly different steps"
        gap = (
            f"On gradients of ordinary size the gap stays within {share(comparison.ordinary_gap)} "
            f"of the distance moved. On others it reaches {share(comparison.gap)}."
        )
    else:
        tag = "different steps"
        gap = (
            f"On gradients of ordinary size the gap reaches {share(comparison.ordinary_gap)} of "
            "the distance that a weight has moved."
        )
    parts = f"Handed the same gradients, they part at step {comparison.parts_at}."
    snippets = [to_do_as_the_other(s.library, s.line.code, libraries) for s in sides if s.line]
    trials = {side.library: side.line.trials for side in sides if side.line}
    sentences = [_outcome(side, sides, f"{steps} in float64") for side in sides]
    sentences.append(float32.of_lines(trials))
    evidence = " ".join(filter(None, dict.fromkeys(sentences)))
    text = led(f"{tag.capitalize()}.", pair.cause, parts, gap, float32.disagreement(pair.trials))
    note = Note(tag, text, snippets, evidence, is_common=comparison.match is StepMatch.DIFFERENT)
    return GuideEntry(pair.name, calls, [note])


def _outcome(side: OptimiserSide, sides: tuple[OptimiserSide, OptimiserSide], steps: str) -> str:
    (other,) = (each.library for each in sides if each is not side)
    if side.line is None:
        return f"We know of no setting that makes {side.library} do as {other} does."
    if side.line.comparison.match is StepMatch.CLOSE:
        gap = share(side.line.comparison.ordinary_gap)
        return (
            f"With its line, {side.library} comes within {gap} "
            f"of {other} on gradients of ordinary size, but the steps are not quite the same."
        )
    if all(each.line and each.line.comparison.match is StepMatch.SAME for each in sides):
        return f"This run confirmed each line over {steps}."
    return f"This run confirmed {side.library}'s line over {steps}."
