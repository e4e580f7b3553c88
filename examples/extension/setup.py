"""Builds two extensions that use clipcore's C API: python setup.py build_ext --inplace"""

from Cython.Build import cythonize
from setuptools import Extension, setup

import clipcore

include = [clipcore.get_include()]
in_c = Extension("in_c", ["in_c.c"], include_dirs=include)
in_cython = Extension("in_cython", ["in_cython.pyx"], include_dirs=include)

setup(
    name="clipcore-extension-example",
    ext_modules=[in_c, *cythonize(in_cython, include_path=include, build_dir="build")],
)
