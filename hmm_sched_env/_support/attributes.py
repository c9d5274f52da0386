"""Attributes that refuse an assignment which would have no effect."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Class = TypeVar("Class", bound=type)


def set_once(*names: str) -> Callable[[Class], Class]:
    """Return a class decorator for the attributes from which the constructor derives others."""

    def decorate(cls: Class) -> Class:
        for name in names:
            setattr(cls, name, _SetOnce(name))
        if not hasattr(cls, "__setstate__"):
            cls.__setstate__ = _restore  # type: ignore[attr-defined]
        return cls

    return decorate


def cannot_change(owner: object, name: str) -> AttributeError:
    kind = type(owner).__name__
    return AttributeError(f"{name} cannot be changed once the {kind} is made; make another")


def _restore(owner: object, state: dict[str, Any]) -> None:
    """A copied or unpickled array is writable, whatever the original was."""
    vars(owner).update(state)
    for name, value in state.items():
        if isinstance(value, np.ndarray) and isinstance(getattr(type(owner), name, None), _SetOnce):
            value.flags.writeable = False


class _SetOnce:
    """With no `__get__`, reading goes straight to the instance."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __set__(self, owner: object, value: Any) -> None:
        if vars(owner).setdefault(self._name, value) is not value:
            raise cannot_change(owner, self._name)
