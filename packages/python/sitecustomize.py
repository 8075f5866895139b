"""What `tether run` has each Python load as it starts. It is no part of the wheel."""

import importlib
import os
import sys


def _restore(run: str) -> None:
    """Sets the run's variables again, if a launcher has filtered them out."""
    if "TETHER_RUNS" not in os.environ:
        import json

        with open(os.path.join(run, "variables.json"), encoding="utf-8") as stored:
            for name, value in json.load(stored).items():
                if value is not None:
                    os.environ.setdefault(name, value)


def _start() -> None:
    here = os.path.dirname(__file__)
    _restore(os.path.dirname(here))
    importlib.import_module("_tether_run._hook").hook()
    # The program sees the path that it would have had, and its own `sitecustomize` still runs.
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
