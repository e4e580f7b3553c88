"""import-linter reads only Python, so this holds the Cython modules to the same layers."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = sorted(ROOT.glob("clipcore/*/**/*.p[xy][xd]"))  # none, beside an installed wheel
IMPORTED = re.compile(r"^\s*(?:from|c?import) clipcore\.(\w+)", re.MULTILINE)


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.name)
def test_a_compiled_module_imports_no_higher_layer(path):
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    layers = [layer.split(" | ") for layer in settings["contracts"][0]["layers"]]
    own, forbidden = path.relative_to(ROOT).parts[1], set()
    for layer in layers:
        forbidden |= set(layer) - {own}
        if own in layer:
            break
    assert not forbidden & set(IMPORTED.findall(path.read_text()))
