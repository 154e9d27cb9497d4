"""What the trials in float32 found, in words."""

from collections.abc import Mapping, Sequence
from math import isfinite

from study.report.guide.entry import share
from study.report.words import listed
from study.results.float32 import Float32Trial


def all_agree(trials: Sequence[Float32Trial]) -> bool:
    return all(trial.agree for trial in trials)


def agreement(trials: Sequence[Float32Trial]) -> str:
    """The sentence for the trials that agree; empty if there are none."""
    if not (conditions := [trial.condition for trial in trials if trial.agree]):
        return ""
    return f"In float32 they agree on {listed(conditions)}."


def disagreement(trials: Sequence[Float32Trial]) -> str:
    """A sentence for each of the others."""
    return " ".join(
        f"In float32, on {trial.condition}, {_what_happens(trial)}."
        for trial in trials
        if not trial.agree
    )


def of_lines(trials: Mapping[str, Sequence[Float32Trial]]) -> str:
    """Where each library's line held, and where not. Lines that fared alike share a sentence."""
    outcomes = {library: _outcome(each) for library, each in trials.items() if each}
    if len(outcomes) == len(trials) and len(alike := set(outcomes.values())) == 1:
        return f"In float32 the code {alike.pop()}."
    return " ".join(f"In float32 the code for {name} {said}." for name, said in outcomes.items())


def _outcome(trials: Sequence[Float32Trial]) -> str:
    held = listed(trial.condition for trial in trials if trial.agree)
    misses = "; and ".join(f"on {t.condition}, {_what_happens(t)}" for t in trials if not t.agree)
    if not held:
        return f"did not hold: {misses}"
    return f"held on {held}" + (f"; but {misses}" if misses else "")


def _what_happens(trial: Float32Trial) -> str:
    who, both = listed(trial.at_fault), len(trial.at_fault) > 1
    if not isfinite(trial.gap):
        return f"{who} gives NaN" if who else "their results can't be compared"
    because = f", as {who} {'lose' if both else 'loses'} digits" if who else ""
    return f"they differ by {share(trial.gap)}{because}"
