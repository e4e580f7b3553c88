"""`clipcore predict`."""

import argparse
import sys
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any

from clipcore._drafts import replacing
from clipcore.cli.streams import check_output, files, reading, report
from clipcore.data.batch import Batch
from clipcore.data.progress import with_progress
from clipcore.data.source import Source
from clipcore.data.spelling import unseen_levels
from clipcore.inference.prediction import probabilities
from clipcore.model import Model
from clipcore.opening import open_features


def predict(options: argparse.Namespace) -> None:
    model = Model.load(options.saved)
    if not model.kind.supervised:
        raise ValueError(f"{options.saved} holds a mean, which predicts nothing")
    if options.proba and not model.kind.classifies:
        raise ValueError("--proba needs a logistic model")
    if options.output:
        check_output("--output", options.output, [options.saved, *options.files])
    names = [*options.keep, "prediction"]
    if options.proba:
        names += [f"p({label})" for label in model.schema.codes]
    if repeated := {name for name in options.keep if names.count(name) > 1}:
        raise ValueError(f"--keep would give two columns named {min(repeated)!r}")
    columns = options.features, options.offset, options.keep
    with closing(open_features(model, files(options), *columns, **reading(options))) as source:
        write_predictions(model, source, names, options)
    if source.n_skipped:
        report("warning", source.skipped())


def write_predictions(
    model: Model, source: Source, names: list[str], options: argparse.Namespace
) -> None:
    from clipcore.data.output import beside_kept, is_parquet, write  # they need pyarrow

    path = options.output or ""
    unseen: dict[str, str] = {}

    def predicted(batch: Batch) -> Any:
        model.schema.check(batch)
        unseen.update(unseen_levels(batch, model.schema) | unseen)
        scores = model.scores(replace(batch, complete=None))
        predictions = model.predictions(scores)
        if model.kind.classifies and not is_parquet(path) and predictions.dtype.kind in "bf":
            predictions = predictions.astype(str)  # True and 1.0, as the summary spells them
        chances = list(probabilities(scores).T) if options.proba else []
        return beside_kept(batch, names, [predictions, *chances])

    fills_terminal = not options.output and sys.stdout.isatty()
    tables = map(predicted, source if fills_terminal else with_progress(source, at_once=True))
    with replacing(options.output) if options.output else nullcontext(sys.stdout.buffer) as file:
        write(tables, names, file, path)
    for name, level in unseen.items():
        report("warning", f"new levels of {name!r}, such as {level!r}, got its average effect")
