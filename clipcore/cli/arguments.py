"""The commands' options."""

import argparse
import csv
from collections.abc import Sequence
from datetime import timedelta
from string import ascii_letters
from typing import NoReturn

import clipcore
from clipcore.parameters import KINDS

PARAMETERS = {
    "alpha": (float, "the ridge penalty"),
    "quantile": (float, "the quantile model's quantile"),
    "epsilon": (float, "the Huber threshold"),
    "power": (float, "the Tweedie power, from 1 to 2"),
    "delta": (float, "the failure probability that the clip level is set for"),
    "preconditioner": (str, "auto, full, diagonal or none"),
    "missing": (str, "skip (the default) or indicator, for a row that lacks a number"),
    "total_rows": (int, "the whole data's size, for a shard that will be merged"),
}
UNITS = {"ms": "milliseconds", "s": "seconds", "min": "minutes", "h": "hours", "d": "days"}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\n")


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """Files may also follow an option, which argparse's subcommands do not allow by themselves."""
    parser = make_parser()
    options, rest = parser.parse_known_args(arguments)
    if unknown := [word for word in rest if word.startswith("-") and word != "-"]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    options.files = [*options.files, *rest]
    return options


def make_parser() -> Parser:
    parser = Parser(prog="clipcore", description=clipcore.__doc__)
    parser.add_argument("--version", action="version", version=clipcore.__version__)
    commands = parser.add_subparsers(required=True, dest="command", metavar="{fit,predict}")
    fitting = commands.add_parser("fit", help="fit a model, and print its summary")
    add_input_options(fitting)
    add_model_options(fitting)
    add_result_options(fitting)
    predicting = commands.add_parser("predict", help="apply a saved model, and print CSV")
    add_prediction_options(predicting)
    add_input_options(predicting)
    return parser


def add_input_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="or a folder or glob; none or - is stdin")
    add("--features", type=names, metavar="A,B", help="the feature columns")
    add("--offset", metavar="COLUMN", help="added to each score (default: the model's own)")
    add("--encoding", default="utf-8", help="of CSV text (default: utf-8)")
    add("--decimal", metavar="MARK", help="the decimal mark, if the numbers leave it in doubt")


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", choices=KINDS, help="default: linear")
    add("--target", metavar="COLUMN", help="default: y, or for the mean, every column")
    add("--weight", metavar="COLUMN", help="a column of weights")
    add(
        "--frequency-weights",
        action="store_true",
        default=None,
        help="take a weight of 3 for three rows",
    )
    add("--cluster", metavar="COLUMN", help="marks rows that are not independent, such as a user's")
    add("--half-life", type=half_life, help="forget: in rows or the units of --time, or like 30min")
    add("--time", metavar="COLUMN", help="a column of rising numbers, or of ISO timestamps")
    add("--categorical", type=names, metavar="A,B", help="numeric columns to take as categories")
    add("--interactions", type=pairs, metavar="A:B,C:D", help="pairs of features to multiply")
    add("--classes", type=names, metavar="A,B", help="every label, if some first appear late")
    add("--no-intercept", dest="fit_intercept", action="store_false", default=None)
    for name, (kind, meaning) in PARAMETERS.items():
        add(f"--{name.replace('_', '-')}", type=kind, help=meaning)
    add("--resume", metavar="MODEL", help="go on from a saved model, with its columns")
    add("--save", metavar="MODEL", help="save the model at the end")
    add(
        "--keep-rows",
        action=argparse.BooleanOptionalAction,
        help="save held rows, to resume exactly",
    )


def add_result_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--level", type=float, default=0.95, help="of the intervals (default: 0.95)")
    add("--sequential", action="store_true", help="intervals and tests for repeated reading")
    add(
        "--contrast",
        type=weighted_terms,
        action="append",
        default=[],
        metavar="A=1,B=-1",
        help="a weighted sum of terms to test; may be repeated",
    )
    add("--json", action="store_true", help="print JSON instead of the summary")


def add_prediction_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("saved", metavar="MODEL", help="a file from fit --save")
    add("--proba", action="store_true", help="add a column of probabilities for each class")
    add("--keep", type=names, default=[], metavar="A,B", help="columns to copy to the output")
    add("--output", metavar="FILE", help="such as a.csv, a.csv.gz or a.parquet (default: print)")


def names(text: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([text]))]


def pairs(text: str) -> list[list[str]]:
    found = [[name.strip() for name in pair.split(":")] for pair in names(text)]
    if any(len(pair) != 2 for pair in found):
        raise argparse.ArgumentTypeError(f"expected pairs such as region:age, got {text!r}")
    return found


def half_life(text: str) -> float | timedelta:
    amount = text.rstrip(ascii_letters)
    unit = text.removeprefix(amount)
    try:
        return timedelta(**{UNITS[unit]: float(amount)}) if unit else float(amount)
    except (KeyError, ValueError, OverflowError):
        expected = f"a number, alone or followed by one of {', '.join(UNITS)}"
        raise argparse.ArgumentTypeError(f"expected {expected}, got {text!r}") from None


def weighted_terms(text: str) -> dict[str, float]:
    try:
        parts = [part.rsplit("=", 1) for part in names(text)]
        return {term.strip(): float(weight) for term, weight in parts}
    except ValueError:
        example = "arm[B]=1,arm[C]=-1"
        raise argparse.ArgumentTypeError(f"expected the like of {example}, got {text!r}") from None
