"""Waiting for a module without importing it. This file is also run outside its package."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def after_import(name: str, action: Callable[[], None]) -> None:
    """Call `action` when the module has been imported, which may be now."""
    if sys.modules.get(name) is not None:
        action()
    else:
        sys.meta_path.insert(0, _Watcher(name, action))


class _Watcher:
    """A finder that lets the others find the module, and then stands in for its loader."""

    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action = name, action

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == self._name:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                    stand_in: Any = spec.loader and _Loader(spec.loader, self._finish)
                    spec.loader = stand_in
                    return spec
        return None

    def _finish(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
            self._action()


class _Loader:
    def __init__(self, loader: Any, finish: Callable[[], None]) -> None:
        self._loader, self._finish = loader, finish

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._finish()
