"""The end of a runtime: its tasks finish, and a failure that nobody has seen is reported."""

import atexit
import os
import sys
import time
import traceback
import weakref

from .. import _core

# Every runtime that may have tasks, and whether its owner is gone.
_watched: dict[_core.TaskRuntime, bool] = {}


def watch(owner: object, runtime: _core.TaskRuntime) -> None:
    """Finish the runtime when its owner is dropped, or else when Python exits."""
    for other, is_abandoned in _watched.copy().items():
        if is_abandoned:
            _abandon(other)
    _watched[runtime] = False
    weakref.finalize(owner, _abandon, runtime).atexit = False


def _abandon(runtime: _core.TaskRuntime) -> None:
    if runtime in _watched:
        _watched[runtime] = True
        # A body cannot wait, so the next runtime or the exit takes over.
        if not _core.in_body():
            _finish(runtime)


def _finish(runtime: _core.TaskRuntime) -> None:
    try:
        runtime.wait()
    except KeyboardInterrupt:
        runtime.cancel()
        _core.fail_at_exit()
        raise
    except BaseException:  # noqa: BLE001
        _core.fail_at_exit()
        print("warpline: a task failed, and nothing waited for it:", file=sys.stderr)
        traceback.print_exc()
    _watched.pop(runtime, None)


@atexit.register
def _finish_all() -> None:
    try:
        if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) or hasattr(
            sys, "ps1"
        ):
            # A body may submit to a runtime that has been waited for already.
            everything = list(_watched)
            for runtime in everything + everything:
                _finish(runtime)
    finally:
        _stop_bodies()


def _stop_bodies() -> None:
    try:
        while not _core.stop_bodies():
            time.sleep(0.001)
    except KeyboardInterrupt:
        # Python cannot shut down under a body that is running.
        sys.stdout.flush()
        os._exit(130)


def _in_child() -> None:
    _core.forget_bodies()
    _watched.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
