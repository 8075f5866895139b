"""What `tether run` has each Python load as it starts. It is no part of the wheel."""

import importlib
import os
import sys


def _start() -> None:
    importlib.import_module("_tether_run._hook").hook()
    # The program sees the path that it would have had, and its own `sitecustomize` still runs.
    here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


_start()
