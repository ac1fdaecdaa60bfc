"""What adapters know of parameters: the description of one, and the values of all."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ckis_ros.errors import InputError
from ckis_ros.files.documents import to_bool, to_number


class ParameterValues(Mapping[str, Any]):
    """Typed values by name. `values.alpha1` is `values["alpha1"]`."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)  # Values are instance attributes; this tells type checkers so.


@dataclass(frozen=True)
class Spec:
    """One parameter: its name, its default and what values it may take."""

    name: str
    default: Any  #: Its type is the parameter's: bool, int, float, str, or a tuple of floats.
    description: str
    minimum: float = -math.inf  #: Inclusive; for a tuple, of each item.
    maximum: float = math.inf
    restart: bool = False  #: A change takes effect only in a new Pipeline: the node's next `configure`.
    superseded: bool = False  #: One of AMCL's, accepted with any value and unused. The description says why.
    rule: Callable[[Any], str | None] | None = (
        None  #: Given a typed value, says what it must be, if it isn't.
    )

    def check(self, value: Any, name: str = "") -> Any:
        """`value`, or the text that spells it, as this parameter's type. Raises InputError."""
        if self.superseded:
            return value
        try:
            typed = self._convert(value)
            if self.rule and (demand := self.rule(typed)):
                raise ValueError(demand)
        except ValueError as demand:
            raise InputError(f"parameter {name or self.name} must be {demand}, not {value!r:.80}") from None
        return typed

    def _convert(self, value: Any) -> Any:
        if isinstance(self.default, bool):
            if (truth := to_bool(value)) is None:
                raise ValueError("true or false")
            return truth
        if isinstance(self.default, str):
            if not isinstance(value, str) and not hasattr(value, "__fspath__"):
                raise ValueError("text")
            return str(value).strip()
        if isinstance(self.default, tuple):
            if value is None or (isinstance(value, str) and not value):
                return ()
            if isinstance(value, str | bytes | dict) or not isinstance(value, Iterable):
                raise ValueError("a list of numbers, such as [1.0, 2.0]")
            return tuple(self._number(item, "a list of numbers") for item in value)
        if isinstance(self.default, int):
            if not (number := self._number(value, "a whole number")).is_integer():
                raise ValueError("a whole number")
            return int(value if isinstance(value, numbers.Integral) or str(value).isdecimal() else number)
        return self._number(value, "a number")

    def _number(self, value: Any, kind: str) -> float:
        number = to_number(value)
        unbounded = number == math.inf == self.maximum and self.name.endswith("_range")
        if not ((math.isfinite(number) or unbounded) and self.minimum <= number <= self.maximum):
            raise ValueError(f"{kind} {self.limits}".strip())
        return number

    @property
    def limits(self) -> str:
        """The range in words; empty if there is none."""
        if math.isfinite(self.maximum):
            return f"from {self.minimum:g} to {self.maximum:g}"
        return f"of {self.minimum:g} or more" if math.isfinite(self.minimum) else ""
