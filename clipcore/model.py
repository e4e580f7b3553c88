"""The model that every edge calls: a Schema and a Method. It needs no scikit-learn."""

import copy
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np

from clipcore import admission, scoring
from clipcore._checks import Array
from clipcore.checkpoint import format as checkpoint
from clipcore.data.arrays import ArrayReader
from clipcore.data.batch import Batch
from clipcore.data.features import in_words
from clipcore.data.labels import find_classes
from clipcore.data.schema import Schema
from clipcore.inference.results import Results
from clipcore.inference.summary import MOST_TERMS, Summary, summarise
from clipcore.methods.estimate import Estimate
from clipcore.methods.full.method import FullMethod
from clipcore.methods.method import Method
from clipcore.methods.settings import Settings
from clipcore.methods.threads import learn_in_threads
from clipcore.parameters import KINDS, count_jobs


class Model:
    """One of `parameters.KINDS`. It has a schema and a method once it has learnt a row.

    Input that is refused leaves it as it was.
    """

    settings: Settings
    schema: Schema  # these two are None until then
    method: Method

    def __init__(self, kind: str, /, **parameters: Any) -> None:
        self.kind = KINDS[kind]
        self.parameters = self.kind.complete(parameters)
        self.options = self.kind.table_options(self.parameters)
        self.n_passes = 1  # over the last source
        self.n_skipped: int | None = None  # in the last source, if there has been one
        self.n_unlearnt = 0  # the rows that were skipped or had no weight, in every source
        self.forget()

    @property
    def n_rows(self) -> int:
        return 0 if self.method is None else self.method.n_rows

    @property
    def classes(self) -> Any:
        return None if self.schema is None else self.schema.classes

    @property
    def n_read(self) -> int:
        """The place of the next row, among all that the model has been given."""
        return self.n_rows + self.n_unlearnt

    def set_parameters(self, **changes: Any) -> None:
        """Once there are rows, only those that do not define the fit may change."""
        parameters = self.kind.complete(self.parameters | changes)
        settings = self.kind.settings(parameters, self.classes)
        options = self.kind.table_options(parameters)
        changed = self.settings.differences(settings) or self.options.differences(options)
        if self.n_rows and changed:
            raise ValueError(f"{changed} changed since the fit began; set it back, or fit afresh")
        self.parameters, self.settings, self.options = parameters, settings, options

    def reader(self, more_to_come: bool = True, in_place: bool = False) -> ArrayReader:
        """What makes batches of arrays and frames, to learn from or to predict for."""
        supervised = self.kind.supervised
        return ArrayReader(self.options, supervised, self.schema, None, more_to_come, in_place)

    # Learning

    def learn(self, batch: Batch, classes: Any = None) -> None:
        """Learn from one more batch, in order."""
        batch.start = self.n_read
        if self.method is not None or batch.features is None or batch.has_weight():
            with self.admitting(batch, classes, more_to_come=True) as rows:
                rows.feed(self.method)
        self._note_read(batch)

    def predict_and_learn(self, batch: Batch, classes: Any = None) -> Any:
        """Learn from one more batch, and return each row's prediction from the rows before it."""
        if self.kind.classifies:
            scoring.require_every_row(batch)
        batch.start = self.n_read
        with self.admitting(batch, classes, more_to_come=True) as rows:
            admission.require_full_method("predict_and_learn", self.method)
            n_scores = len(self.schema.codes) if len(self.schema.codes) > 2 else 1
            scores = np.zeros((batch.X.shape[0], n_scores))
            rows._replace(extras=rows.extras._replace(scores=scores)).feed(self.method)
            found = scoring.with_skipped(scores[:, 0] if scores.shape[1] == 1 else scores, batch)
            predictions = self.predictions(found)
        self._note_read(batch)
        return predictions

    def fit(self, batch: Batch) -> None:
        """Give a new model all its rows at once."""
        assert not self.n_rows
        if not batch.X.shape[0]:
            reason = ": each has an empty cell" if batch.n_skipped else ""
            raise ValueError(f"there are no rows to learn from{reason}")
        if batch.weights is not None and batch.weights.size and not batch.weights.any():
            raise ValueError("sample_weight is zero for every row")
        jobs = count_jobs(self.parameters["n_jobs"])

        def read(start: Method, scramble: bool = False) -> Method:
            arguments = rows.X, rows.y, rows.weights, scramble
            shard_count = jobs if self.settings.half_life is None else 1
            return learn_in_threads(
                start, self.settings, *arguments, shard_count, rows.extras, self.schema.n_terms
            )

        with self.admitting(batch, None, more_to_come=False) as rows:
            if isinstance(self.method, FullMethod):
                encoding = self.schema.encoding
                centered = admission.center_interactions(rows, batch, encoding, self.settings)
                self.method.fit(*rows[:4], rows.categories, centered, jobs)
            else:
                self.method = read(self.method, self.shuffles())
        self._note_read(batch)
        self.read_again(read)
        self.estimate()  # so that a failure to solve shows here

    # The steps of learning, which `streaming` and `sharding` also take

    @contextmanager
    def admitting(
        self, batch: Batch, classes: Any, more_to_come: bool, reports: bool = True
    ) -> Iterator[admission.Rows]:
        """Make room for a batch, and give its rows. If none is then learnt, take that back."""
        old, n_rows, state = self.schema, self.n_rows, None
        try:
            if old is None:
                self._start(batch, classes, more_to_come)
            elif classes is not None and not old.has_classes(classes):
                raise ValueError(
                    f"classes={classes!r} differs from the first call's {old.classes!r}"
                )
            schema, rows = admission.admit(batch, self.schema, self.settings, self.options, n_rows)
            if schema.n_sparse > self.schema.n_sparse:
                state = self.method.state(True)
                admission.widen(self.method, self.schema.encoding, schema.encoding)
            self.schema = schema
            yield rows
        finally:
            if not self.n_rows:
                self.forget()
            elif self.n_rows == n_rows:
                self.schema = old
                if state is not None:
                    self.method = self._method_from(state)
        if old is None and self.n_rows and reports:
            self.report_left_out()

    def _start(self, batch: Batch, classes: Any, more_to_come: bool) -> None:
        if self.kind.classifies:
            classes = find_classes(batch.y, batch.weights, classes, more_to_come)
            self.settings = self.kind.settings(self.parameters, classes)
        schema = admission.first_schema(batch, classes, self.options, self.settings)
        self.method, self.schema = admission.new_method(schema, self.settings), schema

    def report_left_out(self) -> None:
        if self.schema.left_out:
            advice = "; name one in categorical= to keep it" if self.kind.supervised else ""
            warnings.warn(f"left out {in_words(self.schema.left_out)}{advice}", stacklevel=2)

    def _note_read(self, batch: Batch) -> None:
        self.n_unlearnt = batch.end - self.n_rows
        self.n_passes = 1
        if self.options.missing == "skip":
            self.n_skipped = batch.n_skipped

    def require_same_levels(self, reader: "Model") -> None:
        if reader.schema.n_sparse != self.schema.n_sparse:
            raise ValueError("it has new levels, so the source has changed")

    def read_again(self, read: Callable[[Method], Method], before: Any = None) -> None:
        """Make the further passes that the method asks for. `before` is the model before them all.

        `read(start)` returns `start` after one more pass, or what stands for it.
        """
        if before is not None:
            admission.widen(before.method, before.schema.encoding, self.schema.encoding)
            before.schema = self.schema
        while True:
            start = self.method.again(None if before is None else copy.deepcopy(before).method)
            if start is None:
                return
            failure = f"pass {self.n_passes + 1} over the rows"
            kept = f"the model keeps the fit of pass {self.n_passes}"
            try:
                method = read(start)
            except Exception as error:
                raise ValueError(f"{failure} failed ({error}); {kept}") from error
            if method.n_rows != self.n_rows:
                raise ValueError(
                    f"{failure} ended at {method.n_rows:,} rows instead of {self.n_rows:,}, so "
                    f"the source has changed; {kept}"
                )
            self.method = method
            self.n_passes += 1

    def shuffles(self) -> bool:
        return bool(self.parameters.get("shuffle")) and self.settings.half_life is None

    def forget(self) -> None:
        self.settings = self.kind.settings(self.parameters)
        self.schema = self.method = None  # type: ignore[assignment]

    # Reading

    def estimate(self) -> Estimate:
        return self.method.estimate()

    def scores(self, batch: Batch) -> Array:
        return scoring.scores(batch, self.schema, self.method.estimate())

    def predict(self, batch: Batch) -> Any:
        if self.kind.classifies:
            scoring.require_every_row(batch)
        return self.predictions(self.scores(batch))

    def predictions(self, scores: Array) -> Any:
        return scoring.predictions(scores, self.schema, self.settings)

    def results(self) -> Results:
        return Results(self.estimate(), self.schema)

    def summary(
        self,
        level: float = 0.95,
        title: str | None = None,
        sequential: bool = False,
        max_terms: int | None = MOST_TERMS,
    ) -> Summary:
        if max_terms is not None and not (isinstance(max_terms, Integral) and max_terms > 0):
            raise ValueError(f"max_terms must be None or a positive integer, got {max_terms!r}")
        title, left_out = title or self.kind.title, in_words(self.schema.left_out)
        return summarise(title, self.results(), level, sequential, max_terms, left_out)

    # Files and copies

    def save(self, path: str | PathLike[str]) -> None:
        state = self.method.state(self.settings.keep_rows)
        self._method_from(state)  # never replace a good file with one that would not load
        checkpoint.save(path, self.kind, self.parameters, self.schema, state, self.n_unlearnt)

    @staticmethod
    def load(path: str | PathLike[str]) -> "Model":
        kind, parameters, schema, method, n_unlearnt = checkpoint.load(path)
        model = Model(kind.name, **parameters)
        model.schema, model.method, model.n_unlearnt = schema, method, n_unlearnt
        model.settings = kind.settings(parameters, schema.classes)
        return model

    def _method_from(self, state: Any) -> Method:
        return self.method.from_state(self.schema.n_terms, self.settings, state)

    def for_another_pass(self, method: Method) -> "Model":
        model = copy.copy(self)
        model.method, model.schema = method, self.schema.rewound()
        return model

    def __copy__(self) -> "Model":
        model = object.__new__(Model)
        vars(model).update(vars(self))
        return model

    def __deepcopy__(self, memo: dict[int, Any]) -> "Model":
        model = copy.copy(self)
        if self.method is not None:
            model.method = self._method_from(self.method.state(True))
        return model

    def __getstate__(self) -> dict[str, Any]:
        state = None if self.method is None else self.method.state(self.settings.keep_rows)
        return vars(self) | {"kind": self.kind.name, "method": (type(self.method), state)}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, kind=KINDS[attributes["kind"]], method=None)
        method_type, state = attributes["method"]
        if state is not None:
            self.method = method_type.from_state(self.schema.n_terms, self.settings, state)
