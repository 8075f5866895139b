"""Runs a script with the hook, on a Python that ignores `PYTHONPATH`. It is no part of the wheel."""

import importlib
import os
import runpy
import sys

_here = os.path.dirname(__file__)
_has_script_folder = sys.path[:1] == [_here]
sys.path.insert(0, _here)
importlib.import_module("_tether_run._hook").hook()
del sys.path[0], sys.argv[0]
if _has_script_folder:
    sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
