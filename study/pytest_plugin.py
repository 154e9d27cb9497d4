"""`pytest --gradstudy`: each call of gradcheck, gradgradcheck or check_grads is checked by us too.

Every run of pytest imports this file, so it imports the checker only when there is a call to check.
"""

import inspect
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Generator
from functools import wraps
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, TypedDict

import pytest

# JAX's own test_util, which many suites use, takes check_grads from the last of these.
HOMES = ("torch.autograd.gradcheck", "torch.autograd", "jax.test_util", "jax._src.public_test_util")
PEERS = ("gradcheck", "gradgradcheck", "check_grads")
PASSES = PROVED, UNPROVED = "proved", "passed without a proof"
NOT_CHECKED = "not checked"


class Checked(TypedDict):
    """One call, as plain data that pytest-xdist can send along with the test's report."""

    peer: str
    result: str  # one of the three above, or an outcome such as FAIL
    text: str
    was_rejected: bool  # by the peer itself


def pytest_addoption(parser: pytest.Parser) -> None:
    """Two flags, since one with an optional value would swallow the path that follows it."""
    for flag, mode, what in (
        ("--gradstudy", "report", "Also check each call of gradcheck or check_grads by gradstudy."),
        ("--gradstudy=strict", "strict", "The same, and fail each test whose verdict is no pass."),
    ):
        parser.addoption(flag, action="store_const", const=mode, dest="gradstudy", help=what)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """This early, because a conftest.py may import a peer by its name."""
    if mode := early_config.known_args_namespace.gradstudy:
        watcher = Watcher(is_strict=mode == "strict")
        early_config.pluginmanager.register(watcher)
        early_config.add_cleanup(watcher.patches.undo)


class Watcher:
    """It wraps the peers as they are imported: a suite may set a framework up before that."""

    def __init__(self, is_strict: bool) -> None:
        self.is_strict, self.is_in_peer = is_strict, False
        self.pending: list[Checked] = []  # since the last report
        self.reported: list[tuple[str, Checked]] = []  # each with its test
        self.patches = pytest.MonkeyPatch()
        self.patches.setattr(sys, "meta_path", [self, *sys.meta_path])
        for name in sys.modules.keys() & HOMES:
            self.wrap_peers_in(sys.modules[name])

    def find_spec(self, name: str, path: Any = None, _target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in HOMES else None
        if spec and spec.loader:
            run = spec.loader.exec_module
            self.patches.setattr(spec.loader, "exec_module", lambda m: self.wrap_peers_in(m, run))
        return spec

    def wrap_peers_in(self, module: ModuleType, run: Callable = lambda _: None) -> None:
        run(module)
        for name in vars(module).keys() & PEERS:
            self.patches.setattr(module, name, self.wrapped(getattr(module, name)))

    def wrapped(self, peer: Callable) -> Callable:
        """The peer, which then has us check the same call. Its own result or error stands."""

        @wraps(peer)
        def both(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if self.is_in_peer:  # gradgradcheck calls gradcheck
                return peer(*args, **kwargs)
            self.is_in_peer = True
            try:
                result = peer(*args, **kwargs)
            except Exception:
                self.pending.append(checked(peer, args, kwargs, was_rejected=True))
                raise
            else:
                self.pending.append(checked(peer, args, kwargs, was_rejected=result is False))
                return result
            finally:
                self.is_in_peer = False

        return both

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, Any]:
        """The report, with its calls. A test that expects the peer to reject one stays green."""
        report = yield
        report.gradstudy, self.pending = self.pending, []
        news = [x for x in report.gradstudy if not x["was_rejected"]]
        faults = [x["text"] for x in news if x["result"] not in (*PASSES, NOT_CHECKED)]
        if self.is_strict and faults and report.passed:
            report.outcome, report.longrepr = "failed", "\n\n".join(faults)
        return report

    pytest_make_collect_report = pytest_runtest_makereport  # for a call at a module's top level

    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        self.reported += [(report.nodeid, each) for each in getattr(report, "gradstudy", ())]

    pytest_collectreport = pytest_runtest_logreport

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("gradstudy")
        for test, each in self.reported:
            if each["result"] not in PASSES:
                theirs = "rejects it" if each["was_rejected"] else "accepts it"
                terminalreporter.line(f"{test} ({each['peer']} {theirs})", bold=True)
                terminalreporter.line(each["text"] + "\n")
        counts = Counter(each["result"] for _, each in self.reported)
        listed = ", ".join(f"{count} {result}" for result, count in counts.most_common())
        calls = "1 call" if counts.total() == 1 else f"{counts.total()} calls"
        terminalreporter.line(f"{calls}: {listed}." if counts else "No test called a checker.")


def checked(peer: Callable, args: tuple, kwargs: dict, was_rejected: bool) -> Checked:
    """Our verdict on one call of a peer. Its steps and tolerances have no say in that."""
    try:
        with warnings.catch_warnings(action="ignore"):
            verdict = _verdict(peer.__name__, inspect.signature(peer).bind(*args, **kwargs).args)
        result = PASSES[not verdict.proved] if verdict.passed else verdict.outcome.value
        text = str(verdict)
    except Exception as error:
        result, text = NOT_CHECKED, f"Not checked: {error}"
    return Checked(peer=peer.__name__, result=result, text=text, was_rejected=was_rejected)


def _verdict(peer: str, arguments: tuple) -> Any:
    from study.check.assertions import assert_autodiff

    function, inputs, *others = arguments
    if peer == "check_grads":  # which takes NumPy's arrays and plain numbers for JAX's
        import jax

        inputs, order = jax.tree.map(jax.numpy.asarray, tuple(inputs)), min(others[0], 2)
    else:
        inputs = inputs if isinstance(inputs, tuple | list) else [inputs]
        order = 2 if peer == "gradgradcheck" else 1
    try:
        return assert_autodiff(function, *inputs, order=order)
    except AssertionError as error:
        return error.verdict  # type: ignore[attr-defined]
