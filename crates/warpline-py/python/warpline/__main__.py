"""Run a Python program with its large linear algebra, and its from_pretrained, on Warpline."""

import argparse
import json
import os
import re
import sys
from pathlib import Path

from .accelerate import _checked

_USAGE = "python -m warpline [options] (SCRIPT | -m MODULE | -c CODE) [ARGUMENT ...]"
_STARTUP = Path(__file__).parent / "accelerate" / "_startup"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m warpline", _USAGE, __doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--report", action="store_true", help="list what went where on stderr, at the end")
    add("--device", default="auto", help="such as cuda:1, for all large calls (default: auto)")
    add("--device-memory", metavar="SIZE", help="the budget on each GPU, such as 4GiB")
    return parser


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """Return our options, and the program with its own."""
    at = 0
    while at < len(words) and (words[at].startswith("--") or words[at] == "-h"):
        if words[at] == "--":
            return words[:at], words[at:]
        at += 2 if words[at] in ("--device", "--device-memory") else 1
    return words[:at], words[at:]


def _interpreter_options() -> list[str]:
    """Return what stood between `python` and `-m warpline`, such as `-u`."""
    words = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    return (
        re.sub(r"-?m\0?warpline$", "", "\0".join(words)).rstrip("\0").split("\0") if words else []
    )


def main() -> None:
    """Become plain `python`, with a `sitecustomize` that installs Warpline once NumPy is imported.

    So the program's arguments, path, `__main__`, tracebacks and exit status need no imitating, and
    it can still set OMP_NUM_THREADS before NumPy reads it.
    """
    parser = _parser()
    ours, program = _split(sys.argv[1:])
    options = parser.parse_args(ours)
    if not program:
        parser.error("name a script, or a module after -m")
    if sys.flags.ignore_environment or sys.flags.no_site:
        parser.error("with python -E, -I or -S, call warpline.accelerate.install() in the script")
    try:
        _checked(options.device, options.device_memory)
    except ValueError as error:
        parser.error(str(error))
    path = os.environ.get("PYTHONPATH")
    environment = os.environ | {
        "PYTHONPATH": f"{_STARTUP}{os.pathsep}{path}" if path else str(_STARTUP),
        "WARPLINE_RUNNER": json.dumps(vars(options) | {"path": path}),
    }
    flags = filter(None, _interpreter_options())
    os.execve(sys.executable, [sys.executable, *flags, *program], environment)


if __name__ == "__main__":
    main()
