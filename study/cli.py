"""Arguments, progress and exit status. Heavy imports wait until a command needs them."""

import gc
import math
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from study.errors import BadInput
from study.text import printable

if TYPE_CHECKING:
    from study.data.problem import Problem
    from study.results import Results

app = typer.Typer(
    help="The least-squares gradient by hand, by JAX and by PyTorch, held to exact arithmetic.",
    epilog="Exit status: 0 all checks hold, 1 a check failed, 2 bad input.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _of_table(name: str, metavar: str | None, text: str) -> typer.models.OptionInfo:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Reading the table")


Target = Annotated[
    str | None,
    _of_table("--target", "NAME", "What to predict; by default the last numeric column."),
]
Features = Annotated[
    str | None,
    _of_table("--features", "NAME,NAME", "What from; by default the other numeric columns."),
]
NoIntercept = Annotated[bool, _of_table("--no-intercept", None, "Fit through the origin.")]
Encoding = Annotated[
    str | None, _of_table("--encoding", "NAME", "If not UTF-8: cp1252, cp932, utf-16, …")
]
Decimal = Annotated[
    Literal["point", "comma"] | None,
    _of_table("--decimal", None, "The decimal mark, if ambiguous."),
]
Header = Annotated[
    int | None, _of_table("--header", "LINE", "The line with the names, if ambiguous; 0 for none.")
]
Sheet = Annotated[
    str | None, _of_table("--sheet", "NAME", "The sheet of a workbook, if several hold tables.")
]
Missing = Annotated[
    list[str] | None,
    _of_table("--missing", "VALUE", "A code for a missing cell, such as -999. May be repeated."),
]
Device = Annotated[Literal["cpu", "cuda"], typer.Option(help="Where JAX and PyTorch run.")]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where to write; by default under results/.")
]
Loss = Annotated[
    Literal["half-mean", "mean", "sum"] | None,
    typer.Option(help="The loss of a file that defines none; by default half-mean."),
]
Timeout = Annotated[
    float,
    typer.Option(
        min=0.1, max=1e6, metavar="SECONDS", help="How long one call of your code may take."
    ),
]

TABLE_OPTIONS = (
    "target",
    "features",
    "no_intercept",
    "encoding",
    "decimal",
    "header",
    "sheet",
    "missing",
)
TIMEOUT = 15.0


@app.command()
def compare(
    context: typer.Context,
    table: Annotated[
        Path | None,
        typer.Argument(
            metavar="[TABLE]",
            help="A CSV file, text table or workbook, in place of the built-in data.",
        ),
    ] = None,
    with_file: Annotated[
        str | None,
        typer.Option("--with", metavar="FILE.py", help="Add your own gradient to the study."),
    ] = None,
    loss: Loss = None,
    rate: Annotated[
        float | None, typer.Option(help="Also try descent on the raw columns at this rate.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, max=1_000_000, help="Also try it for this many steps.")
    ] = None,
    no_timing: Annotated[
        bool, typer.Option("--no-timing", help="Leave out the brief benchmark.")
    ] = False,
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
    missing: Missing = None,
) -> None:
    """Run the study and write its report."""
    with _without_traceback():
        from study.checker.userfile import UserFile
        from study.device import select

        if rate is not None and not 0 < rate < math.inf:
            raise BadInput(f"--rate must be a number above 0, not {rate:g}.")
        users_file = UserFile.parse(with_file, loss, timeout, device) if with_file else None
        own = (
            table or (users_file and users_file.path) or ((rate or steps or no_timing) and "custom")
        )
        usual = (
            Path("results", "local", Path(own).stem)
            if own
            else Path("results", "cuda" * (device == "cuda"))
        )
        folder = _writable(out or usual)
        if table:
            _progress("Reading the table")
        problem = _load_table(table, context)
        select(device)
        gc.set_threshold(100_000)  # importing the frameworks would set off hundreds of collections
        from study.compare import Settings
        from study.compare import compare as run

        results = run(
            Settings(_command(context), problem, users_file, rate, steps, device, not no_timing),
            _progress,
        )
        _progress("Drawing the report")
        _write(results, folder)
    _conclude(results, folder)


@app.command()
def check(
    context: typer.Context,
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE.py[:function]", help="Defines gradient(w, X, y), and perhaps loss."
        ),
    ],
    data: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="Check on this table, in place of the probes."),
    ] = None,
    dtype: Annotated[
        Literal["float64", "float32"], typer.Option(help="The precision to check.")
    ] = "float64",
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
    missing: Missing = None,
) -> None:
    """Check your own gradient: rounding or bug, and if a bug, which one."""
    with _without_traceback():
        from study.checker import probes, verdict
        from study.checker.userfile import UserFile, running
        from study.device import select

        users_file = UserFile.parse(file, loss, timeout, device)
        select(device)
        chosen = None
        if problem := _load_table(data, context):
            chosen = probes.table_probes(
                problem.name, problem.design(), problem.y, problem.typical_weights, dtype
            )
            for line in [
                *problem.notes,
                *(f"set aside {name}: {why}" for name, why in problem.set_aside.items()),
            ]:
                typer.echo(f"{problem.name}: {line}")
        inputs = verdict.probes_for(dtype, device, chosen)
        with running(users_file, probes.first_contact(inputs)) as method:
            outcome = verdict.check(method, inputs, timeout)
    headline, *rest = outcome.describe().split("\n")
    typer.secho(headline, bold=True, fg="green" if outcome.passed else "red")
    typer.echo("\n".join(rest))
    raise typer.Exit(0 if outcome.passed else 1)


@app.command()
def bench(context: typer.Context, device: Device = "cpu", out: Out = None) -> None:
    """Time every variant at every size. Takes several minutes, on an idle machine."""
    with _without_traceback():
        from study.device import select

        folder = _writable(out or Path("results", "bench" if device == "cpu" else "bench-cuda"))
        select(device)
        from study.compare import bench as run

        results = run(_command(context), device, _progress)
        _write(results, folder)
    _conclude(results, folder)


def _load_table(path: Path | None, context: typer.Context) -> "Problem | None":
    given = {name: context.params[name] for name in TABLE_OPTIONS}
    if path is None:
        if stray := [name for name, value in given.items() if _given(value)]:
            raise BadInput(f"--{stray[0].replace('_', '-')} is about a table, and none was given.")
        return None
    from study.data.reader import ReadOptions
    from study.data.table import load

    return load(
        path,
        given.pop("target"),
        given.pop("features"),
        not given.pop("no_intercept"),
        ReadOptions(**given),
    )


def _given(value: object) -> bool:
    return value is not None and value is not False and value != ()


def _command(context: typer.Context) -> str:
    """What to type for the same results. Where they go is no part of them."""
    words = ["gradstudy", context.info_name]
    for parameter in context.command.params:
        value = context.params[parameter.name or ""]
        if _given(value) and value != parameter.default and parameter.name != "out":
            flag = [name for name in parameter.opts[:1] if name.startswith("-")]
            for each in value if parameter.multiple else [value]:
                words += flag if each is True else [*flag, each]
    return shlex.join(printable(str(word)) for word in words)


def _writable(folder: Path) -> Path:
    from study.report.folder import earlier_output

    earlier_output(folder)  # refuses now what the writing would refuse at the end
    return folder


def _write(results: "Results", folder: Path) -> None:
    from study.report.files import write

    write(results, folder)


def _conclude(results: "Results", folder: Path) -> None:
    from study.report.terminal import show

    show(results)
    typer.echo(f"\nReport: {printable(str(folder / 'report.html'))}")
    gc.freeze()  # or a last collection holds up the exit for a second
    raise typer.Exit(0 if results.passed else 1)


def _progress(stage: str) -> None:
    """A line for each stage. A spinner's thread would disturb the timings."""
    typer.secho(f"{stage}…", err=True, dim=True)


@contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except (BadInput, OSError, MemoryError) as error:
        message = (
            "Out of memory. Take a sample of the rows."
            if isinstance(error, MemoryError)
            else str(error)
        )
        typer.secho(f"Error: {printable(message)}", err=True, fg="red")
        raise typer.Exit(2) from None
