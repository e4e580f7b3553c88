"""Run the Python blocks of the README and the manual, and the examples in the docstrings."""

import doctest
import inspect
import pkgutil
import re
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pytest

import clipcore

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]
UNIMPORTABLE = ["clipcore.__main__"] + ([] if find_spec("river") else ["clipcore.river"])
DOCTESTS = [
    test
    for module in pkgutil.walk_packages(clipcore.__path__, "clipcore.")
    if module.name not in UNIMPORTABLE
    for test in doctest.DocTestFinder().find(import_module(module.name))
    if test.examples
]
ESTIMATORS = [getattr(clipcore, name) for name in import_module("clipcore.estimators").__all__]
ESTIMATORS = [estimator for estimator in ESTIMATORS if inspect.isclass(estimator)]


@pytest.fixture(autouse=True)
def in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, monkeypatch):
    module = ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)  # so that what a page defines can be pickled
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # tracebacks give the page's own lines
        exec(compile(padding + block[1], page, "exec"), vars(module))


@pytest.mark.parametrize("test", DOCTESTS, ids=lambda test: test.name)
def test_docstring(test):
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed == 0


def documented(estimator, section):
    """The names in a section of the docstring, with those that it says are the linear model's."""
    text = inspect.getdoc(estimator)
    body = re.search(rf"^{section}\n-+\n(.*?)(\n\n|\Z)", text, re.MULTILINE | re.DOTALL)
    entries = re.findall(r"^\w[\w, ]*", body[1], re.MULTILINE) if body else []
    names = {name.strip() for entry in entries for name in entry.split(",")}
    if re.search(rf"{section.lower()}[\w, ]* are those of `ClippedLinearRegression`", text):
        names |= documented(clipcore.ClippedLinearRegression, section)
    return names


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: estimator.__name__)
def test_a_docstring_lists_the_parameters_and_the_fitted_attributes(estimator):
    rows = pd.DataFrame({"x": np.arange(50.0), "y": 1 + np.arange(50) % 2})
    model = estimator().fit_stream(rows, "y")
    fitted = {
        name
        for each in (model, estimator().fit(rows[["x"]], rows.y))
        for name in dir(each)
        if re.fullmatch("[a-z].*_", name) and hasattr(each, name)
    }
    assert documented(estimator, "Attributes") == fitted
    assert documented(estimator, "Parameters") == set(model.get_params())
