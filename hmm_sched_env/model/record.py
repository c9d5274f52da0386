"""What models, sensors and fleets share: one list of fields, from which equality, files and the fingerprint follow."""

from dataclasses import field, fields
from typing import Any, ClassVar, Self

import numpy as np


def entry(file_type: str, *, affects_loss: bool = False) -> Any:
    """Declare a field, which is also an argument of the constructor. `file_type` is its type in a file."""
    return field(metadata={"file_type": file_type, "affects_loss": affects_loss})


class Record:
    """A frozen dataclass whose arrays are read-only."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def arguments(self) -> dict[str, Any]:
        """Return what the constructor needs to make this again."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @classmethod
    def loss_fields(cls) -> list[str]:
        return [each.name for each in cls.__dataclass_fields__.values() if each.metadata["affects_loss"]]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            _are_equal(own, getattr(other, key)) for key, own in self.arguments().items()
        )

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return self.arguments()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False


def _are_equal(one: Any, other: Any) -> bool:
    has_array = isinstance(one, np.ndarray) or isinstance(other, np.ndarray)
    return np.array_equal(one, other) if has_array else one == other
