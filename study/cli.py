"""Arguments, progress and exit status. Heavy imports wait until a command needs them."""

import io
import math
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from study.errors import BadInput, InternalError, own_faults_admitted
from study.text import printable

if TYPE_CHECKING:
    from study.fit.problem import Problem
    from study.results.run import Results

app = typer.Typer(
    help="The least-squares gradient by hand, by JAX and by PyTorch, held to exact arithmetic.",
    epilog="Exit status: 0 all checks hold, 1 a check failed, 2 bad input or a fault of ours.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _of_table(metavar: str | None, text: str, *flag: str) -> typer.models.OptionInfo:
    return typer.Option(*flag, metavar=metavar, help=text, rich_help_panel="Reading the table")


Target = Annotated[str | None, _of_table("NAME", "What to predict; else the last numeric column.")]
Features = Annotated[str | None, _of_table("NAME,NAME", "What from; else the other numeric ones.")]
NoIntercept = Annotated[bool, _of_table(None, "Fit through the origin.", "--no-intercept")]
Encoding = Annotated[str | None, _of_table("NAME", "If not UTF-8: cp1252, cp932, …")]
Decimal = Annotated[Literal["point", "comma"] | None, _of_table(None, "The mark, if ambiguous.")]
Header = Annotated[int | None, _of_table("LINE", "The line with the names; 0 for none.")]
Sheet = Annotated[str | None, _of_table("NAME", "The sheet of a workbook, if several hold tables.")]
TablePart = Annotated[str | None, _of_table("N|all", "Which table, if one stands below another.")]
Missing = Annotated[
    list[str] | None,
    _of_table("VALUE", "A code for a missing cell, such as -999. May be repeated."),
]
Summary = Annotated[
    list[int] | None, _of_table("LINE", "A total to leave out; 0 for none. May be repeated.")
]
Device = Annotated[Literal["cpu", "cuda"], Option(help="Where JAX and PyTorch run.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="Where to write; else under results/.")]
Loss = Annotated[
    str | None,
    Option(metavar="NAME", help="The loss in your file; or half-mean, mean or sum of squares."),
]
Timeout = Annotated[
    float, Option(min=0.1, max=1e6, metavar="SECONDS", help="How long a call of yours may take.")
]
Table = Annotated[
    Path | None, Argument(metavar="[TABLE]", help="A CSV file, text table or workbook to study.")
]
With = Annotated[str | None, Option("--with", metavar="FILE.py", help="Add your own gradient.")]
Rate = Annotated[float | None, Option(help="Also try descent on the raw columns at this rate.")]
Steps = Annotated[int | None, Option(min=1, max=1_000_000, help="Also try it for this many steps.")]
Timing = Annotated[
    bool | None,
    Option("--timing/--no-timing", help="The brief benchmark; by default only without a table."),
]
Files = Annotated[list[str], Argument(metavar="FILE.py[:name]…", help="A loss and its gradient.")]
Json = Annotated[bool, Option("--json", help="Answer with a JSON list, an entry for each file.")]
Data = Annotated[Path | None, Option(metavar="TABLE", help="Check on this, not on the probes.")]
Dtype = Annotated[
    Literal["float64", "float32", "bfloat16"] | None,
    Option(help="The precision to check; by default the function's own."),
]
Order = Annotated[int, Option(min=1, max=2, metavar="1|2", help="2 checks second derivatives too.")]
Rtol = Annotated[
    float, Option(metavar="SHARE", help="How far off a gradient that is approximate may be.")
]

READ_OPTIONS = ("encoding", "decimal", "header", "sheet", "part", "missing", "summary")
TIMEOUT = 15.0
DIFF_TIMEOUT = 120.0  # JAX alone may take a minute over its first call of a large model


@app.callback()
def _start(context: typer.Context) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every encoding has γ and −
        sys.stdout.reconfigure(errors="backslashreplace")
    # A library may swallow KeyboardInterrupt, as JAX does while it starts: let Ctrl-C end us.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        context.call_on_close(lambda: signal.signal(signal.SIGINT, signal.default_int_handler))


@app.command()
def compare(
    context: typer.Context,
    table: Table = None,
    with_file: With = None,
    loss: Loss = None,
    rate: Rate = None,
    steps: Steps = None,
    timing: Timing = None,
    device: Device = "cpu",
    timeout: Timeout = TIMEOUT,
    out: Out = None,
    target: Target = None,
    features: Features = None,
    no_intercept: NoIntercept = False,
    encoding: Encoding = None,
    decimal: Decimal = None,
    header: Header = None,
    sheet: Sheet = None,
    part: TablePart = None,
    missing: Missing = None,
    summary: Summary = None,
) -> None:
    """Run the study and write its report."""
    with _without_traceback():
        from study.check.files.file import UserFile
        from study.host.device import select
        from study.host.machine import collect_seldom
        from study.host.releases import refuse_old

        refuse_old("jax", "torch", "optax")
        if rate is not None and not 0 < rate < math.inf:
            raise BadInput(f"--rate must be a number above 0, not {rate:g}.")
        users_file = UserFile.parse(with_file, loss, timeout, device) if with_file else None
        usual = Path("results/cuda" if device == "cuda" else "results")
        if own := table or (users_file and users_file.path):
            usual = Path("results/local", own.stem)
        elif rate or steps or timing is False:
            usual = Path("results/local/custom")
        folder = _writable(out or usual, whole_study=table is None)
        if table:
            _progress("Reading the table")
        problem = _load_table(table, context)
        select(device)
        collect_seldom()
        from study import compare as study

        timed = table is None if timing is None else timing
        settings = (_command(context), problem, users_file, rate, steps, device, timed)
        results = study.compare(study.Settings(*settings), _progress)
        _report(results, folder)
    raise typer.Exit(0 if results.passed else 1)


@app.command()
def check(
    context: typer.Context,
    files: Files,
    json: Json = False,
    data: Data = None,
    dtype: Dtype = None,
    order: Order = 1,
    rtol: Rtol = 0,
    loss: Loss = None,
    device: Device = "cpu",
    timeout: Timeout = TIMEOUT,
    target: Target = None,
    features: Features = None,
    no_intercept: NoIntercept = False,
    encoding: Encoding = None,
    decimal: Decimal = None,
    header: Header = None,
    sheet: Sheet = None,
    part: TablePart = None,
    missing: Missing = None,
    summary: Summary = None,
) -> None:
    """Check any gradient: prove the formula, then say what rounding cost and where."""
    with _without_traceback():
        from study.check.files.answers import answer, as_json, show
        from study.check.gradients.call import Options
        from study.check.gradients.least_squares.probes import table_probes
        from study.host.device import select

        select(device)
        options, probes, notes = Options(order, rtol, dtype), None, []
        if problem := _load_table(data, context):
            X, typical = problem.design(), problem.typical_weights
            probes = table_probes(problem.name, X, problem.y, typical, dtype or "float64")
            set_aside = [f"set aside {name}: {why}" for name, why in problem.set_aside.items()]
            notes = [printable(f"{problem.name}: {line}") for line in problem.notes + set_aside]
        answers = [answer(file, loss, timeout, device, options, probes, notes) for file in files]
    if json:
        typer.echo(as_json(answers))
    else:
        show(answers)
    raise typer.Exit(max(each.status for each in answers))


@app.command()
def diff(
    first: Annotated[str, Argument(metavar="A.py[:name]", help="A function or a module.")],
    second: Annotated[str, Argument(metavar="B.py[:name]", help="Its port, or its next version.")],
    json: Annotated[bool, Option("--json", help="Answer with a JSON list of one entry.")] = False,
    gradients: Annotated[bool, Option(help="Compare the gradients too.")] = True,
    rtol: Annotated[float, Option(metavar="SHARE", help="How far apart the two may be.")] = 0,
    timeout: Timeout = DIFF_TIMEOUT,
) -> None:
    """Say whether two programs are the same mathematics, or name the lines where they part."""
    with _without_traceback():
        from study.check.files.answers import as_json, show
        from study.check.files.diff import answer
        from study.host.device import select

        select("cpu")
        found = answer(first, second, timeout, gradients, rtol)
    if json:
        typer.echo(as_json([found]))
    else:
        show([found])
    raise typer.Exit(found.status)


@app.command()
def bench(context: typer.Context, device: Device = "cpu", out: Out = None) -> None:
    """Time every variant at every size. Takes several minutes, on an idle machine."""
    with _without_traceback():
        from study.host.device import select
        from study.host.releases import refuse_old

        refuse_old("jax", "torch", "optax")
        folder = _writable(out or Path("results", "bench" if device == "cpu" else "bench-cuda"))
        select(device)
        from study.compare import bench as run

        results = run(_command(context), device, _progress)
        _report(results, folder)
    raise typer.Exit(0 if results.passed else 1)


def _load_table(path: Path | None, context: typer.Context) -> "Problem | None":
    given = context.params
    if path is None:
        for name in ("target", "features", "no_intercept", *READ_OPTIONS):
            if _given(given[name]):
                raise BadInput(f"--{name.replace('_', '-')} is about a table, and none was given.")
        return None
    from study.fit.tables.reader import ReadOptions
    from study.fit.tables.table import load

    options = ReadOptions(**{name: given[name] for name in READ_OPTIONS})
    return load(path, given["target"], given["features"], not given["no_intercept"], options)


def _given(value: object) -> bool:
    return value is not None and value is not False and value != ()


def _command(context: typer.Context) -> str:
    """What to type for the same results. Where they go is no part of them."""
    words = ["gradstudy", context.info_name]
    for parameter in context.command.params:
        value = context.params[parameter.name or ""]
        if value is False and parameter.secondary_opts:
            words += parameter.secondary_opts
        elif _given(value) and value != parameter.default and parameter.name != "out":
            flag = [name for name in parameter.opts[:1] if name.startswith("-")]
            for each in value if parameter.multiple else [value]:
                words += flag if each is True else [*flag, each]
    return shlex.join(printable(str(word)) for word in words)


def _writable(folder: Path, whole_study: bool = False) -> Path:
    """Refuses now what the writing would refuse at the end."""
    from study.report.folder import FILES_OF_EVERY_RUN, FILES_OF_THE_STUDY, earlier_output

    earlier_output(folder, FILES_OF_THE_STUDY if whole_study else FILES_OF_EVERY_RUN)
    return folder


def _report(results: "Results", folder: Path) -> None:
    _progress("Drawing the report")
    from study.report.files import write
    from study.report.terminal import show

    write(results, folder)
    show(results)
    typer.echo(f"\nReport: {printable(str(folder / 'report.html'))}")


def _progress(stage: str) -> None:
    """A line for each stage. A spinner's thread would disturb the timings."""
    typer.secho(f"{stage}…", err=True, dim=True)


@contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        with own_faults_admitted():
            yield
    except (BadInput, InternalError, OSError, MemoryError) as error:
        too_large = isinstance(error, MemoryError)
        message = "Out of memory. Take a sample of the rows." if too_large else str(error)
        message = message if isinstance(error, BadInput) else printable(message)
        typer.secho(f"Error: {message}", err=True, fg="red")
        raise typer.Exit(2) from None
