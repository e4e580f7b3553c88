"""Builds one abi3 extension for each .pyx file."""

import os
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

MACROS = [
    ("Py_LIMITED_API", "0x030B0000"),
    ("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION"),
    ("NPY_TARGET_VERSION", "NPY_1_25_API_VERSION"),  # run on NumPy 1.26, whichever builds it
]
DEBUG = bool(os.environ.get("CLIPCORE_DEBUG"))  # bounds checks and symbols, for .ci/sanitize
MSVC_FLAGS = ["/std:c11"]  # for `restrict`
GNU_FLAGS = ["-fno-math-errno", "-fno-trapping-math", "-fno-tree-slp-vectorize"]
GNU_FLAGS += ["-O1", "-g1"] if DEBUG else ["-O3", "-g0"]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": DEBUG,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "embedsignature": True,
    "embedsignature.format": "python",
}


def files(pattern: str) -> list[str]:
    return sorted(path.as_posix() for path in Path().glob(pattern))


def extension(source: str) -> Extension:
    name = source.removesuffix(".pyx").replace("/", ".")
    return Extension(
        name,
        [source, *(files("src_c/*.c") if name == "clipcore._core.kernels" else [])],
        depends=files("src_c/*.h") + files("clipcore/include/*.h"),
        include_dirs=["src_c", "clipcore/include", numpy.get_include()],
        define_macros=MACROS,
        extra_compile_args=MSVC_FLAGS if os.name == "nt" else GNU_FLAGS,
        py_limited_api=True,
    )


setup(
    ext_modules=cythonize(
        [extension(source) for source in files("clipcore/**/*.pyx")],
        build_dir="build/cython-debug" if DEBUG else "build/cython",
        include_path=[".", "clipcore/include"],
        compiler_directives=DIRECTIVES,
    ),
    options={"bdist_wheel": {"py_limited_api": "cp311"}, "build_ext": {"parallel": os.cpu_count()}},
)
