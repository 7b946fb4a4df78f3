"""Checks the types of arguments, so that an error names the argument and not a signature of the native module."""

import operator
import os
from collections.abc import ItemsView, Iterable, Mapping
from typing import Any, SupportsFloat, TypeVar

import numpy as np

T = TypeVar("T")


def wrong_type(value: object, name: str, expected: str) -> TypeError:
    return TypeError(f"{name} must be {expected}, not {type(value).__name__}.")


def instance(value: object, kind: type[T], name: str) -> T:
    if not isinstance(value, kind):
        raise wrong_type(value, name, f"a nybble {kind.__name__}")
    return value


def text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise wrong_type(value, name, "a str")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError as error:
            remedy = 'Decode its bytes with errors="replace".'
            raise ValueError(f"{name} has a lone surrogate at index {error.start}. {remedy}") from None
    return value


def path(value: object, name: str) -> bytes:
    if not isinstance(value, str | bytes | os.PathLike):
        raise wrong_type(value, name, "a path")
    spelled = os.fsencode(value)
    if b"\0" in spelled:
        raise ValueError(f"{name} has a NUL character, which no path does.")
    return spelled


def flag(value: object, name: str) -> bool:
    if not isinstance(value, int | np.bool_ | np.integer):
        raise wrong_type(value, name, "a bool")
    return bool(value)


def integer(value: Any, name: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise wrong_type(value, name, "an int") from None
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"{name} is {number}, which does not fit in 64 bits.")
    return int(number)


def real(value: object, name: str) -> float:
    if not isinstance(value, SupportsFloat):
        raise wrong_type(value, name, "a number")
    return float(value)


def items(values: Iterable[T], name: str, expected: str) -> list[T]:
    """Text and bytes can be iterated over too, but are never meant as lists."""
    if isinstance(values, str | bytes):
        raise wrong_type(values, name, expected)
    try:
        iterator = iter(values)
    except TypeError:
        raise wrong_type(values, name, expected) from None
    return list(iterator)


def integers(values: Iterable[Any], name: str) -> list[int]:
    each = f"each item of {name}"
    return [integer(value, each) for value in items(values, name, "a list of ints")]


def named(values: Mapping[str, T], name: str) -> ItemsView[str, T]:
    if not isinstance(values, Mapping):
        raise wrong_type(values, name, "a dict")
    for key in values:
        text(key, f"each key of {name}")
    return values.items()
