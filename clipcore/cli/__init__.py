"""The command line: `clipcore fit` and `clipcore predict`."""

import os
import sys
import warnings
from collections.abc import Sequence

from clipcore.cli.arguments import parse
from clipcore.cli.fitting import fit
from clipcore.cli.predicting import predict
from clipcore.cli.streams import report

COMMANDS = {"fit": fit, "predict": predict}


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(arguments)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: report("warning", message)
            COMMANDS[options.command](options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        report("error", "interrupted")
        return 130
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            report("error", f"{error.filename}: {error.strerror}")
        else:
            report("error", str(error) or repr(error))
        return 1
    return 0
