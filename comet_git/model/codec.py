"""Frozen dataclasses to and from JSON values, guided by their field types.

Decoding checks types and ignores unknown keys, so that a later release may add fields. It is
what hooks use on records: importing jsonschema would double the time of a push.
"""

import dataclasses
import math
import types
from collections.abc import Callable, Mapping
from dataclasses import MISSING
from enum import Enum
from fractions import Fraction
from functools import cache
from typing import Any, TypeVar, Union, cast, get_args, get_origin

T = TypeVar("T")
Decoder = Callable[[Any], Any]
_PLAIN = (str, int, bool)


def encode(value: Any) -> Any:
    """Return the JSON form of a value. Fields that hold None are left out."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if (names := _field_names(cast(Any, type(value)))) is not None:
        return {name: encode(item) for name in names if (item := getattr(value, name)) is not None}
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Fraction):
        return float(value)
    if isinstance(value, Mapping):
        return {str(key): encode(item) for key, item in value.items()}
    return value


@cache
def _field_names(kind: Any) -> list[str] | None:
    is_dataclass = dataclasses.is_dataclass(kind)
    return [field.name for field in dataclasses.fields(kind)] if is_dataclass else None


def decode(kind: type[T], data: Any) -> T:
    """Build a `kind` from JSON data. Raise ValueError where the data has another shape."""
    return cast(T, _decoder(cast(Any, kind))(data))


def _expect(data: Any, *kinds: type) -> Any:
    if type(data) not in kinds:
        raise ValueError(f"expected {kinds[0].__name__}, found {type(data).__name__}")
    return data


def _number(data: Any) -> int | float:
    if not abs(_expect(data, float, int)) < 1e18 or math.isnan(data):
        raise ValueError("expected a finite number")
    return cast(float, data)


@cache
def _decoder(kind: Any) -> Decoder:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (types.UnionType, Union):
        present = _decoder(arguments[0])
        return lambda data: None if data is None else present(data)
    if origin is tuple:
        item = _decoder(arguments[0])
        return lambda data: tuple(map(item, _expect(data, list)))
    if origin is Mapping:
        key, value = arguments[0], _decoder(arguments[1])
        return lambda data: {key(k): value(v) for k, v in _expect(data, dict).items()}
    if dataclasses.is_dataclass(kind):
        return _dataclass_decoder(kind)
    if hasattr(kind, "_fields"):
        parts = list(map(_decoder, kind.__annotations__.values()))
        return lambda data: kind(*(p(v) for p, v in zip(parts, _expect(data, list), strict=True)))
    return _scalar_decoder(kind)


def _scalar_decoder(kind: Any) -> Decoder:
    if kind is Any:
        return lambda data: data
    if kind is Fraction:
        # Through the decimal text, so that 0.8 is exactly four fifths.
        return lambda data: Fraction(str(_number(data)))
    if kind is float:
        return lambda data: float(_number(data))
    if issubclass(kind, Enum):
        members = {member.value: member for member in kind}
        return lambda data: (type(data) is str and members.get(data)) or kind(data)
    return lambda data: data if type(data) is kind else _expect(data, kind)


def _dataclass_decoder(kind: Any) -> Decoder:
    """Return a decoder that fills an instance without `__init__`, since an audit decodes many."""
    fields = dataclasses.fields(kind)
    decoders = {field.name: _decoder(cast(Any, field.type)) for field in fields}
    plain = {field.name: field.type for field in fields if field.type in _PLAIN}
    defaults = {field.name: field.default for field in fields}
    unset = [(field.name, _filler(kind, field)) for field in fields if field.default is MISSING]

    def build(data: Any) -> Any:
        value = object.__new__(kind)
        held = value.__dict__
        held |= defaults
        for name, item in (data if type(data) is dict else _expect(data, dict)).items():
            if type(item) is plain.get(name):
                held[name] = item
            elif name in decoders:
                held[name] = decoders[name](item)
        for name, fill in unset:
            if held[name] is MISSING:
                held[name] = fill()
        return value

    return build


def _filler(kind: Any, field: "dataclasses.Field[Any]") -> Callable[[], Any]:
    """Return a function that gives the value of an absent field that has no plain default.

    That is its factory's value, or else None if its type allows: `encode` leaves None out.
    """

    def none() -> None:
        if type(None) not in get_args(field.type):
            raise ValueError(f"a field of {kind.__name__} is missing")

    return none if field.default_factory is MISSING else field.default_factory
