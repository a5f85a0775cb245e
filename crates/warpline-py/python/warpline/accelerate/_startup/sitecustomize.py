"""What `python -m warpline` has Python run at its start. It leaves no trace for child processes.

Nothing here may import NumPy, and so nothing may import `warpline`, before the program does.
"""

import atexit
import importlib
import importlib.util
import json
import os
import runpy
import sys

_FOLDER = os.path.dirname(__file__)
_PROCESS = os.getpid()
_options = json.loads(os.environ.pop("WARPLINE_RUNNER"))


def _import_warpline() -> None:
    # Otherwise it is what imports NumPy, and is only half there.
    if "warpline" not in sys.modules:
        importlib.import_module("warpline")


def _install() -> None:
    from warpline.accelerate import _start

    _start({"device": _options["device"], "device_memory": _options["device_memory"]})


def _report() -> None:
    if os.getpid() == _PROCESS:
        from warpline.accelerate import report

        print(report(), file=sys.stderr)


def _step_aside() -> None:
    """Restore the path, and run the `sitecustomize` that this one hid."""
    if _options["path"] is None:
        del os.environ["PYTHONPATH"]
    else:
        os.environ["PYTHONPATH"] = _options["path"]
    sys.path.remove(_FOLDER)
    this = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        # The import that is under way looks for it there.
        sys.modules.setdefault(__name__, this)


_step_aside()
_after_import = runpy.run_path(os.path.join(_FOLDER, os.pardir, "_imports.py"))["after_import"]
_after_import("numpy", _import_warpline)
_after_import("warpline", _install)
if _options["report"]:
    atexit.register(_report)
