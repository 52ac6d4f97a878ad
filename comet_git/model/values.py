"""`@immutable`: a frozen dataclass whose methods are shared, not compiled for each class.

Compiling them was a third of a hook's time.
"""

from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform, overload

T = TypeVar("T")


@overload
def immutable(cls: type[T], /) -> type[T]: ...


@overload
def immutable(*, kw_only: bool) -> Callable[[type[T]], type[T]]: ...


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def immutable(cls: Any = None, /, *, kw_only: bool = False) -> Any:
    return _define(cls, False) if cls else lambda cls: _define(cls, kw_only)


def _define(cls: Any, kw_only: bool) -> Any:
    # Without a docstring, `dataclass` would spend time on generating one.
    cls.__doc__ = cls.__doc__ or cls.__name__
    own = fields(dataclass(init=False, repr=False, eq=False, kw_only=kw_only)(cls))
    defaults = {each.name: each.default for each in own}
    positional = [each.name for each in own if not each.kw_only]
    required = (each for each in own if each.default is MISSING)
    unset: list[tuple[str, Any]] = [(each.name, each.default_factory) for each in required]

    def init(self: Any, /, *arguments: Any, **named: Any) -> None:
        held = self.__dict__
        held |= defaults
        if arguments:
            held |= zip(positional, arguments)  # noqa: B905
        held |= named
        if len(held) > len(defaults) or len(arguments) > len(positional):
            raise TypeError(f"{cls.__name__} was given a field that it lacks")
        for name, make in unset:
            if held[name] is MISSING:
                if make is MISSING:
                    raise TypeError(f"{cls.__name__} needs {name}")
                held[name] = make()

    def parts(self: Any) -> tuple[Any, ...]:
        return tuple(map(self.__dict__.__getitem__, defaults))

    cls.__init__ = init
    cls.__eq__ = lambda self, other: type(other) is type(self) and parts(self) == parts(other)
    cls.__hash__ = lambda self: hash(parts(self))
    cls.__repr__ = lambda self: f"{cls.__name__}{dict(zip(defaults, parts(self), strict=True))}"
    cls.__setattr__ = cls.__delattr__ = _refuse
    return cls


def _refuse(self: Any, name: str, *new: Any) -> None:
    raise FrozenInstanceError(f"cannot change {name}")
