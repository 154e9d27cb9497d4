"""Every place where two programs part, found one after another.

At the first parting, the second program is given the first's value and run again. If the two then
meet further on, those steps were the same quantity, and what is still wrong has another cause.
"""

from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from study.check.ports import blame, layouts, order, stops
from study.check.ports.difference import Aside, Cause, Difference
from study.check.ports.fingerprint import apart
from study.check.ports.matching import descendants
from study.check.ports.pairs import Gap, Pair
from study.check.ports.parting import Parting, candidates, signature
from study.check.ports.recognise import recognised
from study.check.ports.record.journal import Changes, Intermediate, Made, origin
from study.check.ports.runs import Standing
from study.check.ports.stretch import Stretch
from study.check.ports.weights import key_of
from study.errors import BadInput

MOST_WORK = 400_000  # steps over all runs: a count and not a clock, so that a verdict repeats
MOST_DIFFERENCES = 20
_MOST_PAIRS = 16  # that are tried at one parting
_LONG = 25  # steps of a stretch that could well hold a second difference


@dataclass
class _Found:
    """One difference, with all that was changed to take it away."""

    difference: Difference
    steps: list[int] = field(default_factory=list)  # of the second program
    mended: list[tuple[int, Changes, Changes]] = field(default_factory=list)  # side, before, after


class Search:
    """`run` fills `differences` and `asides`, and leaves `standing` as near agreement as it got."""

    def __init__(self, standing: Standing) -> None:
        self.start = self.standing = standing
        self.differences: list[Difference] = []
        self.asides: list[Aside] = []
        self.is_complete = True
        self._found: dict[tuple, _Found] = {}
        self._seen: set[tuple] = set()  # the signatures of partings
        self._presumed: dict[int, tuple[int, Parting, list[_Found]]] = {}  # by the second's step

    def run(self) -> None:
        while self._only_gradients_differ() and (lifted := stops.lifted(self.standing)):
            self._mend(*lifted)
        while self._wrong() or self._withdraw_presumptions():
            is_spent = self.standing.runs.work > MOST_WORK or len(self._found) >= MOST_DIFFERENCES
            if is_spent or not self._realign():
                self.is_complete = False
                break
        self.differences = [self._measured(found) for found in self._found.values()]
        for pair in self.standing.wrong:
            if pair.is_reordered and not (pair.is_gradient and self.differences):
                self.differences.append(self._of_reordered(pair))

    def _only_gradients_differ(self) -> bool:
        wrong = self.standing.wrong
        return bool(wrong) and all(pair.is_gradient for pair in wrong)

    def _wrong(self) -> list[Pair]:
        """The results with other numbers: the outputs as long as any is, and then the gradients."""
        wrong = [pair for pair in self.standing.wrong if not pair.is_reordered]
        return [pair for pair in wrong if not pair.is_gradient] or wrong

    def _astray(self) -> list[list[Intermediate]]:
        wrong, found = self._wrong(), []
        for k in (0, 1):
            steps = self.standing.matching.astray(k, [x for pair in wrong for x in pair.steps[k]])
            found.append([step for step in steps if step.is_backward or not wrong[0].is_gradient])
        return found

    def _realign(self) -> bool:
        """Takes the next difference away. False if it can only be pointed at."""
        self._keep_values()
        astray, failed = self._astray(), list[Parting]()
        for a, b in islice(candidates(self.standing, astray, self._seen), _MOST_PAIRS):
            parting, after = self._try(a, b, astray[0])
            if after is not None:
                earlier = next((each for each in failed if _is_first_of_two(each, parting)), None)
                self._accept(earlier or parting, self._given(earlier) if earlier else after)
                return True
            failed.append(parting)
        self._point_at(astray)
        return False

    def _keep_values(self) -> None:
        """Where a run was too large to keep whole, keeps it from where it is now in doubt."""
        for k, steps in enumerate(self._astray()):
            first = [step for step in steps if step.made is Made.COMPUTED][:20]
            start = max(0, first[0].index - 20) if first else 0
            if (
                any(x.value is None for x in first)
                and start != self.standing.journals[k].changes.keep_from
            ):
                self.standing = self.standing.changed(k, keep_from=start)

    def _try(
        self, a: Intermediate, b: Intermediate, astray: list
    ) -> tuple[Parting, Standing | None]:
        """Gives the second `a` for `b`, in whichever arrangement brings most steps together."""
        assert a.value is not None and b.value is not None
        later = [x for x in descendants(a, astray) if apart(x.fingerprint, a.fingerprint) > 1e-13]
        later = [x for x in later if not self.standing.matching.is_met[0][x.index]]
        best: tuple[tuple, Parting, Standing | None] = (
            (0, 0, 0),
            Parting(self.standing, (a, b)),
            None,
        )
        for n, (arrangement, _) in enumerate(layouts.likeliest(a.value, b.value)[:6]):
            parting = Parting(self.standing, (a, b), arrangement)
            after = self._given(parting)
            righted = _count_wrong(self.standing) - _count_wrong(after)
            met = sum(after.matching.is_met[0][step.index] for step in later)
            gain = max(righted, 0), met, len(self.standing.wrong) - len(after.wrong)
            if gain > best[0] and any(gain[:2]):
                best = gain, parting, after
            elif n == 0:
                best = best[0], parting, None
            if not after.wrong:
                break
        return best[1:]

    def _given(self, parting: Parting) -> Standing:
        a, b = parting.ends
        assert a and b and a.value is not None and parting.arrangement
        value = parting.arrangement.of(a.value)
        if b.source is not None:
            return self.standing.changed(1, sources={key_of(b): value})
        return self.standing.changed(1, steps={b.index: value})

    def _accept(self, parting: Parting, after: Standing) -> None:
        _refuse_unseen(parting)
        self._seen.add(parting.signature)
        found: list[_Found] = []
        if aside := blame.rounding_at(parting):
            self.asides += [aside] * all(each.place != aside.place for each in self.asides)
        else:
            differences, mended = self._differences_at(parting)
            if mended:
                self._mend(differences[0], mended)
                return
            found = [self._note(difference) for difference in differences]
            is_long = min(len(stretch.computed) for stretch in parting.stretches) > _LONG
            self.is_complete &= not is_long
        end = parting.ends[1]
        assert end is not None
        for each in found:
            each.steps.append(end.index)
            if end.source is not None:
                each.mended.append(
                    (1, self.standing.journals[1].changes, after.journals[1].changes)
                )
        self.standing = after
        self._presume_repeats(parting, found)

    def _differences_at(self, parting: Parting) -> tuple[list[Difference], Standing | None]:
        in_gradient = self.standing.runs.cotangents[0] is not None
        if in_gradient and (stop := stops.behind(parting)):
            return [stop], None
        differences, mended = blame.differences_at(parting)
        return [replace(each, in_gradient=in_gradient) for each in differences], mended

    def _note(self, difference: Difference) -> _Found:
        spots = difference.first, difference.second
        key = difference.known or difference.cause, *((x.place, x.weights) for x in spots)
        return self._found.setdefault(key, _Found(difference))

    def _mend(self, difference: Difference, after: Standing) -> None:
        k = 0 if after.takes[1] is self.standing.takes[1] else 1
        changes = self.standing.journals[k].changes, after.journals[k].changes
        self._note(difference).mended.append((k, *changes))
        self.standing = after

    def _presume_repeats(self, parting: Parting, found: list[_Found]) -> None:
        """Realigns at once wherever the same two lines run again with like numbers.

        That saves a run for each layer and each step of training. It is checked at the end.
        """
        firsts, seconds = (
            [step for step in journal.steps if signature(step) == wanted]
            for journal, wanted in zip(self.standing.journals, parting.signature, strict=True)
        )
        assert parting.arrangement and parting.ends[1]
        values = {}
        for a, b in zip(firsts, seconds, strict=True) if len(firsts) == len(seconds) else ():
            is_new = b.index > parting.ends[1].index and b.index not in self._presumed
            is_open = is_new and b.source is None and not self.standing.matching.is_met[1][b.index]
            if is_open and a.value is not None and b.value is not None:
                value = parting.arrangement.of(a.value)
                if layouts.likeness(value, b.value) > 0.9 or apart(
                    a.fingerprint, b.fingerprint
                ) < 0.01 * (a.size < 3):
                    values[b.index] = value
                    self._presumed[b.index] = a.index, parting, found
        for each in found:
            each.steps += values
        if values:
            self.standing = self.standing.changed(1, steps=values)

    def _withdraw_presumptions(self) -> bool:
        """Undoes those that covered more lines than their model. True if that left any wrong."""
        changes, doubtful = self.standing.journals[1].changes, set()
        for index, (donor, model, found) in self._presumed.items():
            for k, step in enumerate((donor, index)) if index in changes.steps else ():
                steps = self.standing.matching.behind(
                    k, self.standing.journals[k].steps[step : step + 1]
                )
                if not _places(steps) <= _places(model.stretches[k].steps):
                    doubtful.add(index)
                    for each in found:
                        each.steps = [n for n in each.steps if n != index]
        if doubtful:
            kept = {index: value for index, value in changes.steps.items() if index not in doubtful}
            self.standing = self.standing.retaken(1, replace(changes, steps=kept))
        return bool(doubtful and self._wrong())

    def _point_at(self, astray: list[list[Intermediate]]) -> None:
        """With no pair of steps to go on from, all we have is the first astray on each side."""
        runs = self.standing.runs
        first, second = (
            Stretch(runs.sides[k].library, self.standing.journals[k], astray[k]).opening
            for k in (0, 1)
        )
        last = [steps[-1] if steps else None for steps in astray]
        _refuse_unseen(Parting(self.standing, (last[0], last[1])))
        parting, pair = Parting(self.standing, (first, second)), self._wrong()[0]
        differences, _ = self._differences_at(parting)
        shapes = [value.shape for value in pair.values]
        if (
            shapes[0] != shapes[1]
            and differences[0].cause is Cause.OPERATION
            and not differences[0].known
        ):
            spots = [
                replace(spot, settings=(*spot.settings, f"giving {pair.name} the shape {shape}"))
                for spot, shape in zip(
                    (differences[0].first, differences[0].second), shapes, strict=True
                )
            ]
            differences = [Difference(Cause.SHAPE, spots[0], spots[1], subject=pair.name)]
        for difference in differences:
            self._note(difference)

    def _of_reordered(self, pair: Pair) -> Difference:
        runs = self.standing.runs
        ends = [
            Stretch(runs.sides[k].library, self.standing.journals[k], pair.steps[k]) for k in (0, 1)
        ]
        return replace(order.of_output(pair.name, pair.values, ends), in_gradient=pair.is_gradient)

    def _measured(self, found: _Found) -> Difference:
        """How far the results move when this difference alone is taken away."""
        difference = replace(found.difference, times=max(1, len(found.steps), len(found.mended)))
        if not (found.steps or found.mended):
            return difference
        after = self.standing
        if len(self._found) > 1 or self.asides:
            shifts = self.standing.journals[1].shifts
            after = self.start.changed(1, shifts={n: shifts[n] for n in found.steps if n in shifts})
            for k, before, mended in found.mended:
                sources = {
                    x: v for x, v in mended.sources.items() if before.sources.get(x) is not v
                }
                after = after.changed(k, sources=sources, lifted=mended.lifted - before.lifted)
        gaps = [
            Gap.between(old.values[k], new.values[k], old.floor).overall
            for old, new in zip(self.start.pairs, after.pairs, strict=False)
            for k in (0, 1)
        ]
        return replace(difference, moves=max(gaps) if np.isfinite(max(gaps)) else None)


def _count_wrong(standing: Standing) -> int:
    return sum(not pair.is_reordered for pair in standing.wrong)


def _places(steps: list[Intermediate]) -> set:
    """The lines that it computes on, and the weights that it alone has."""
    return {
        x.source.key if x.source else x.site.place for x in steps if x.made is not Made.REARRANGED
    }


def _is_first_of_two(inner: Parting, outer: Parting) -> bool:
    """Whether `inner` is a difference too, after which the programs part again before they meet."""
    is_inside = all(
        end in stretch.steps[:-1] for end, stretch in zip(inner.ends, outer.stretches, strict=True)
    )
    if not (is_inside and inner.arrangement):
        return False
    if any(recognised(*inner.stretches)):
        return inner.gap < min(0.2, outer.gap * 10) and _ends_a_line(inner, outer)
    first, second = outer.stretches
    is_mirrored = (
        len(first.computed) == len(second.computed) == len(first.places) == len(second.places)
    )
    return is_mirrored and all(
        end is x.computed[0] for end, x in zip(inner.ends, outer.stretches, strict=True)
    )


def _ends_a_line(inner: Parting, outer: Parting) -> bool:
    """Whether nothing later in the outer stretches is on the lines of the inner one's ends."""
    return not any(
        end and step.index > end.index and step.site.place == end.site.place
        for end, stretch in zip(inner.ends, outer.stretches, strict=True)
        for step in stretch.computed
    )


def _refuse_unseen(parting: Parting) -> None:
    for name, stretch in zip(("first", "second"), parting.stretches, strict=True):
        for step in (each for each in stretch.steps if origin(each).made is Made.UNSEEN):
            where = f"before {step.site.place}" if step.site.place else "before it returns"
            raise BadInput(
                f"The results differ, but the {name} can't be followed: {where}, its numbers pass "
                f"through code outside {stretch.library.value}, where we can neither see the steps "
                "nor make them float64. Compare the parts before and after that code."
            )
