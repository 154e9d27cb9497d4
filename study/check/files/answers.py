"""What `check` says of each file, to a terminal or as JSON."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import typer

from study.check.files.file import UserFile
from study.check.gradients.call import Options
from study.check.gradients.least_squares.probe import Probe
from study.check.verdict import Outcome, Verdict
from study.errors import BadInput, InternalError, own_faults_admitted
from study.text import printable

COLOURS = {Outcome.PASS: "green", Outcome.FAIL: "red"}


@dataclass(frozen=True)
class Answer:
    """What a command has to say of one file."""

    file: str
    verdict: Verdict | None
    error: str = ""  # why there is no verdict

    @property
    def status(self) -> int:
        if self.verdict is None:
            return 2
        return 0 if self.verdict.passed else 1


def answer(
    file: str,
    loss: str | None,
    timeout: float,
    device: str,
    options: Options,
    table: list[Probe] | None,
    notes: list[str],
) -> Answer:
    """The verdict of `check` on one FILE.py or FILE.py:name, or why there is none."""
    return answered(
        file,
        lambda: UserFile.parse(file, loss, timeout, device).check(options, table).adding(*notes),
    )


def answered(file: str, verdict: Callable[[], Verdict]) -> Answer:
    """The verdict, or the message of the error that prevents one."""
    try:
        with own_faults_admitted():
            return Answer(file, verdict())
    except (BadInput, InternalError) as error:
        return Answer(file, None, str(error))


def as_json(answers: list[Answer]) -> str:
    def row(each: Answer) -> dict:
        said = each.verdict.to_json() if each.verdict else {"verdict": None, "text": each.error}
        return {"file": each.file, "status": each.status} | said

    return json.dumps(list(map(row, answers)), indent=1)


def show(answers: list[Answer]) -> None:
    """The first word is the verdict; of several files, the worst."""
    if len(answers) > 1:
        words = [each.verdict.outcome.value if each.verdict else "Error" for each in answers]
        worst = min(words, key=["Error", "FAIL", "UNSTABLE", "INCONCLUSIVE", "PASS"].index)
        typer.secho(f"{worst}: {words.count('PASS')} of {len(answers)} files pass.", bold=True)
    for each in answers:
        if len(answers) > 1:
            typer.secho(f"\n{printable(each.file)}", underline=True)
        if each.verdict is None:
            typer.secho(f"Error: {each.error}", err=len(answers) == 1, fg="red")
            continue
        headline, _, rest = str(each.verdict).partition("\n")
        typer.secho(headline, bold=True, fg=COLOURS.get(each.verdict.outcome, "yellow"))
        typer.echo(rest)
