"""The `gdpar` command. Everything heavy is imported inside a command, to keep --help quick."""

import os
import re
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from gdpar.core.errors import GdparError, InputError
from gdpar.core.version import __version__

if TYPE_CHECKING:
    from gdpar.api.fit import Fit

INVALID, BAD_INPUT, NOT_ASSESSED, CRASHED, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 4, 130, 141
SOURCE = click.Path(exists=True, dir_okay=False, path_type=Path)
TARGET = click.Path(dir_okay=False, path_type=Path)

as_json = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
html = click.option("--html", type=TARGET, metavar="OUT", help="Also write the HTML report.")
fail_on = click.option(
    "--fail-on",
    type=click.Choice(["invalid", "caution"]),
    default="invalid",
    help="With 'caution', a single Caution also exits 1.",
)


class _Commands(click.Group):
    """Python and click both exit 1 on an error, and here 1 must mean "invalid" only."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.ClickException, click.exceptions.Exit:
            raise
        except GdparError as error:
            _stop(str(error), BAD_INPUT)
        except MemoryError:
            _stop("The analysis does not fit in memory. Use fewer rows or terms.", BAD_INPUT)
        except KeyboardInterrupt:
            _stop("Interrupted.", INTERRUPTED)
        except BrokenPipeError:  # its reader, such as head, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(PIPE_CLOSED)
        except Exception:
            traceback.print_exc()
            _stop("gdpar stopped unexpectedly, and reached no verdict.", CRASHED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="gdpar")
def main() -> None:
    """Does the average in your fitted model mean anything?

    Exit status: 0 valid or conditionally valid, 1 invalid, 2 bad input or usage, 3 nothing could
    be assessed, 4 an internal error.
    """


@main.command()
@html
def demo(html: Path | None) -> None:
    """Diagnose the Nile's annual flow, 1871 to 1970."""
    from statsmodels.datasets import nile

    from gdpar.api.fit import gdpar

    _check_targets([html])
    fit = gdpar("volume ~ 1", nile.load_pandas().data.astype({"year": int}), time="year")
    click.echo("The Nile's annual flow at Aswan, 1871 to 1970. Does its mean describe it?\n")
    click.echo('>>> print(gdpar("volume ~ 1", nile, time="year").report)\n')
    _present(fit, as_json=False, html=html)


@main.command()
@click.argument("file", type=SOURCE)
@click.option(
    "--formula",
    required=True,
    multiple=True,
    help='Such as "y ~ s(age) + dose". Repeat it for further parameters or outcomes.',
)
@click.option(
    "--family",
    multiple=True,
    default=["gaussian"],
    metavar="NAME",
    help="gaussian (the default), student_t, gamma, bernoulli, poisson, negbin, ...",
)
@click.option("--time", metavar="COLUMN", help="Orders the rows. REG needs it.")
@click.option(
    "--no-time", is_flag=True, help="The rows were collected at once: REG does not apply."
)
@click.option("--unit", metavar="COLUMN", help="Names the individual, where rows repeat.")
@click.option("--group", metavar="COLUMN", help="One reference and panel for each level.")
@click.option(
    "--weights", metavar="COLUMN", help="By default precisions, or frequencies for counts."
)
@click.option(
    "--weight-kind",
    type=click.Choice(["precision", "frequency", "sampling"]),
    help="Says which kind.",
)
@click.option(
    "--errors",
    type=click.Choice(["robust", "model"]),
    default="robust",
    help="Robust standard errors (the default), or the model's own.",
)
@click.option("--path", default="vcm", metavar="NAME", help="vcm (the default), bayes or hyper.")
@click.option("--seed", default=0, help="Fixes everything random.")
@click.option("--sheet", metavar="NAME", help="The worksheet, if several have the columns.")
@click.option("--decimal", type=click.Choice(".,"), help="The decimal mark, if it is ambiguous.")
@click.option("--date-format", metavar="FORMAT", help="Of the time column, such as %d/%m/%Y.")
@click.option("--encoding", default="utf-8-sig", metavar="NAME", help="If it is not UTF-8.")
@click.option(
    "--label-case",
    type=click.Choice(["ignore", "keep"]),
    help="Whether labels such as Male and male are one, if both occur.",
)
@click.option("--improve", is_flag=True, help="Apply the fixes that predict held-out rows better.")
@as_json
@html
@click.option("--save", type=TARGET, metavar="OUT", help="Also save the fit with its report.")
@fail_on
def check(
    file: Path,
    formula: tuple[str, ...],
    sheet: str | None,
    decimal: str | None,
    date_format: str | None,
    encoding: str,
    label_case: str | None,
    no_time: bool,
    improve: bool,
    as_json: bool,
    html: Path | None,
    save: Path | None,
    fail_on: str,
    **model: Any,
) -> None:
    """Fit a model to a CSV, Excel or Parquet FILE, and print its verdict."""
    from gdpar.api.fit import gdpar
    from gdpar.core.table import column
    from gdpar.core.times import dates_in_format
    from gdpar.model.expressions import names_in
    from gdpar.reading import read_file, settle_case

    _check_targets([html, save], file)
    roles = [model[role] for role in ("time", "unit", "group", "weights") if model[role]]
    if date_format and not model["time"]:
        raise click.UsageError("--date-format describes the column given by --time.")
    if no_time and model["time"]:
        raise click.UsageError("Give --time or --no-time, not both.")
    wanted = {*names_in(" + ".join(formula)), *roles}
    frame, lines = read_file(file, wanted, sheet, decimal, encoding)
    settle_case(frame, wanted - {model["time"]}, label_case)
    _say(f"Fitting {len(frame):,} rows of {file.name}.")
    try:
        if date_format:
            frame[model["time"]] = dates_in_format(column(frame, model["time"]), date_format)
        model["time"] = False if no_time else model["time"]
        fit = gdpar(formula, frame, **model)
        fit = fit.improve() if improve else fit
    except InputError as error:
        raise InputError(_on_lines(str(error), lines)) from None
    _present(fit, as_json, html)
    if save:
        fit.save(save)
    sys.exit(_status(fit, fail_on))


@main.command()
@click.argument("saved", type=SOURCE)
@as_json
@html
@fail_on
def show(saved: Path, as_json: bool, html: Path | None, fail_on: str) -> None:
    """Print the report of a SAVED fit. The exit status is its verdict's."""
    from gdpar.api.fit import load

    _check_targets([html], saved)
    fit = load(saved)
    _present(fit, as_json, html)
    sys.exit(_status(fit, fail_on))


def _check_targets(targets: list[Path | None], source: Path | None = None) -> None:
    """Before a long fit, make sure that its outputs can be written and overwrite no input."""
    taken = [source.resolve()] if source else []
    for target in filter(None, targets):
        if target.resolve() in taken:
            raise InputError(f"{target} is given twice, so one file would overwrite the other.")
        if not target.resolve().parent.is_dir():
            raise InputError(f"Cannot write {target}: its folder does not exist.")
        taken.append(target.resolve())


def _present(fit: Fit, as_json: bool, html: Path | None) -> None:
    from gdpar.core.atomic import replacing

    click.echo(fit.report.to_json().encode() if as_json else str(fit.report))
    if html:
        with replacing(html) as file:
            file.write(fit.report.to_html().encode())


def _status(fit: Fit, fail_on: str) -> int:
    report = fit.report
    doubted = fail_on == "caution" and any(c.alarmed for c in report.checks.values())
    if report.verdict == "invalid" or doubted:
        return INVALID
    return NOT_ASSESSED if report.verdict == "not_assessed" else 0


def _on_lines(message: str, lines: Any) -> str:
    """A message about a row of the frame, made to point at that line of the file."""
    if lines is None:
        return message
    return re.sub(
        r"(?<= )in row (\d+)(?=[.,] |\.$)", lambda m: f"on line {lines[int(m[1])]}", message
    )


def _say(text: str) -> None:
    from gdpar.render.phrases import printable

    click.echo(printable(text), err=True)


def _stop(message: str, status: int) -> NoReturn:
    _say(f"Error: {message}")
    sys.exit(status)
