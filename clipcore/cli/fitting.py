"""`clipcore fit`."""

import argparse
import json
from contextlib import closing
from functools import partial

import numpy as np

from clipcore._checks import number
from clipcore.cli.arguments import PARAMETERS
from clipcore.cli.json_results import as_json
from clipcore.cli.streams import check_output, files, reading
from clipcore.data.classes import read_classes
from clipcore.data.progress import with_progress
from clipcore.inference.summary import contrast_note
from clipcore.model import Model
from clipcore.opening import open_source
from clipcore.streaming import learn_source


def fit(options: argparse.Namespace) -> None:
    model = starting_model(options)
    number("--level", options.level, 0, 1)
    if options.save:  # better to fail now than after the pass
        check_output("--save", options.save, options.files)
    classes = read_classes(np.array(options.classes)) if options.classes else None
    columns = options.target, options.features, options.weight, options.offset, options.cluster
    source = open_source(model, files(options), *columns, options.time, **reading(options))
    with closing(source):
        import scipy.special  # noqa: F401 (the results need it, and the reader is at work now)

        learn_source(model, source, classes, partial(with_progress, at_once=True))
    if options.save:
        model.save(options.save)
    print_results(model, options)


def starting_model(options: argparse.Namespace) -> Model:
    model = Model.load(options.resume) if options.resume else Model(options.model or "linear")
    kind = model.kind.name
    if options.model not in (None, kind):
        raise ValueError(f"{options.resume} holds a {kind} model, not a {options.model} one")
    if options.classes and not model.kind.classifies:
        raise ValueError("--classes is only for --model logistic")
    set_parameters(model, options)
    return model


def set_parameters(model: Model, options: argparse.Namespace) -> None:
    others = "fit_intercept", "keep_rows", "categorical", "interactions", "frequency_weights"
    given = {name: getattr(options, name) for name in [*PARAMETERS, *others, "half_life"]}
    given = {name: value for name, value in given.items() if value is not None}
    for name, saved in model.parameters.items():
        if options.resume and name != "keep_rows" and name in given and given[name] != saved:
            raise ValueError(f"{options.resume} has {name}={saved}, which cannot change")
    model.set_parameters(**given)


def print_results(model: Model, options: argparse.Namespace) -> None:
    level, sequential = options.level, options.sequential
    if options.json:
        print(json.dumps(as_json(model, level, sequential, options.contrast), indent=2))
        return
    print(model.summary(level, sequential=sequential))
    for weights in options.contrast:
        print(contrast_note(weights, model.results().contrast(weights, level, sequential)))
