"""The inputs on which a user's loss and gradient both run: their example, or ours."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from study.check.frameworks import Library
from study.check.infer.arrangements import Arrangement
from study.check.infer.binding import Caller, Invocation, bind
from study.check.infer.example import Example, library_among
from study.check.infer.our_inputs import ask_for_example, our_examples
from study.check.infer.request import Request
from study.check.infer.results import matches, numbers_in, parts_of
from study.check.infer.roles import Role, parameters, roles, signed
from study.check.infer.targets import labelled, with_suitable_targets
from study.check.running.state import Surroundings
from study.check.running.trees import is_float
from study.errors import BadInput, CallFailed


@dataclass(frozen=True)
class Attempt:
    """Inputs that the user's functions have run on, with what they returned."""

    example: Example
    loss: Invocation | None
    gradient: Invocation | None
    arrangement: Arrangement | None  # None for the user's own example
    wrt: Sequence[str] | None

    @property
    def last(self) -> Invocation:
        invocation = self.gradient or self.loss
        assert invocation is not None
        return invocation


def attempts(request: Request, surroundings: Surroundings) -> Iterator[Attempt]:
    """The likeliest first. If there is none, it says why."""
    failures: list[tuple[Example, CallFailed]] = []
    has_worked, demanded = False, request.options.dtype
    for dtype in [demanded] if demanded else [None, "float32"]:
        for example, arrangement in _examples(request):
            surroundings.put_back()
            try:
                attempt = _attempt(
                    request, example.in_dtype(dtype) if dtype else example, arrangement
                )
            except CallFailed as failure:
                failures.append((example, failure))
                continue
            finally:
                surroundings.put_back()
            has_worked = True
            yield attempt
        if has_worked:
            return
    example, cause = failures[0]
    advice = "" if request.arguments is not None else f" {ask_for_example(request)}"
    raise BadInput(
        f"It failed when called with {example.described()}: {cause}.{advice}"
    ) from cause.__cause__


def _examples(request: Request) -> Iterator[tuple[Example, Arrangement | None]]:
    if request.arguments is None or request.table:
        yield from our_examples(request)
        return
    own = roles(signed(request.functions[0])) if request.loss is None else {}
    example = Example.of(
        request.arguments,
        {k: own[k] for k in own.keys() & request.arguments},
        not request.only_autodiff,
    )
    if request.gradient is None and not any(map(is_float, example.values)):
        example = example.varying(example.floats(request.wrt))
    yield example, None


def _attempt(request: Request, example: Example, arrangement: Arrangement | None) -> Attempt:
    given = library_among(example.originals)
    given = request.library if given is Library.NUMPY else given

    def invoked(function: Callable, on: Example) -> Invocation:
        found = bind(_caller(request, function, on), on, request.device, given)
        if not parts_of(found.result):
            raise CallFailed(f"it returned {type(found.result).__name__}, not an array of numbers")
        return found

    if arrangement:
        example = _suited(request, example, arrangement, invoked)
    calls = [invoked(function, example) for function in request.functions]
    if request.gradient is not None or calls[0].library is Library.NUMPY:
        is_narrowed = calls[-1].in_single
    else:
        is_narrowed = calls[0].library.rounds_doubles
    if is_narrowed and example.in_double and not request.options.dtype:
        example = example.in_dtype("float32")
        calls = [invoked(function, example) for function in request.functions]
    wrt = example.weights if arrangement else request.wrt  # nobody wants a slope by our data
    loss = None if request.loss is None else calls[0]
    gradient = None if request.gradient is None else calls[-1]
    return Attempt(example, loss, gradient, arrangement, wrt)


def _suited(
    request: Request, example: Example, arrangement: Arrangement, invoked: Callable
) -> Example:
    """Our example with the targets that its loss is meant for."""
    can_label = not (arrangement.classes or request.table)
    first = invoked(request.functions[0], labelled(example) if can_label else example)
    is_all_gradient = any(matches(first.result, first.example, example.weights))
    has_loss = request.loss is not None
    if has_loss or (numbers_in(first.result) and not is_all_gradient):
        is_vector = has_loss and not numbers_in(first.result, alone=True)
        if request.table or is_vector:
            return example
        return with_suitable_targets(first, example, arrangement.classes)
    # Least squares has no penalty, so an optional one stays off.
    optional = {p.name for p in parameters(request.functions[0]) if p.default is not p.empty}
    kept = {n: r for n, r in example.roles.items() if n not in optional or r is not Role.PENALTY}
    return replace(example, arguments={name: example.arguments[name] for name in kept}, roles=kept)


def _caller(request: Request, function: Callable, example: Example) -> Caller:
    if request.positional:
        return Caller(function, tuple(example.arguments), {}, request.guard)
    by_role = {role: name for name, role in example.roles.items() if role}
    positional, by_name, own = list[str](), {}, roles(signed(function))
    is_given = request.arguments is not None
    for turn, p in enumerate(parameters(signed(function))):
        role = own[p.name]
        key = by_role.get(role) if role else None
        if p.name in example.arguments and (is_given or key is None):
            key = p.name
        if key is None or (key != p.name and p.default is not p.empty and is_given):
            if p.default is p.empty:
                raise BadInput(
                    f"Nothing is known for the argument `{p.name}`. {ask_for_example(request)}"
                )
        elif len(positional) == turn and p.kind is not p.KEYWORD_ONLY:
            positional.append(key)
        else:
            by_name[p.name] = key
    return Caller(function, tuple(positional), by_name, request.guard)
