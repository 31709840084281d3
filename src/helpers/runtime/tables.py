"""Turn data as people hold it into an array, with named columns in the order that is wanted.

Tables are known by their attributes, so pandas, Polars and PyArrow are never imported.
"""

from collections.abc import Mapping
from inspect import getattr_static
from typing import Any

import numpy as np

from helpers.runtime.moments import Names, first_index, under
from helpers.runtime.spaces import Shape


def by_key(value: Any) -> dict[str | None, Any]:
    """A dict as it is, and anything else under `None`."""
    return dict(value) if isinstance(value, Mapping) else {None: value}


def is_number(cell: Any) -> bool:
    """Whether one cell of a table is a real number or a flag."""
    return isinstance(cell, int | float | np.integer | np.floating | np.bool_)


def column_names(values: Any, where: str = "") -> Names | None:
    """The names of a table's columns, or of one row's values. `None` if it has none."""
    if _is_list_of_rows(values):
        return column_names(values[0], where)
    labels = _labels(values)
    numbers = list(range(len(labels)))
    if labels == numbers:  # none, or what pandas calls columns that nobody has named
        return None
    if set(labels) == set(numbers):
        raise ValueError(
            f"The columns{where} are numbered, and out of order: {labels}. Sort or name them."
        )
    if isinstance(values, tuple) and labels[0] == "Index":
        raise ValueError(f"The rows{where} start with their index. Use itertuples(index=False).")
    return tuple(map(str, labels))


def column_order(given: Names, wanted: Names, where: str = "") -> list[int]:
    """For each wanted name, its place among the given ones. Both must hold the same names."""
    if sorted(given) != sorted(wanted):
        missing = [name for name in wanted if name not in given]
        extra = [name for name in given if name not in wanted or given.count(name) > 1]
        raise ValueError(
            f"The columns{where} are not the statistics' features {list(wanted)}. "
            f"Missing: {missing}. Extra: {extra}."
        )
    places = {name: place for place, name in enumerate(given)}
    return [places[name] for name in wanted]


def as_array(values: Any, names: Names | None = None, where: str = "") -> np.ndarray:
    """`values` as a plain array. If its columns have names, they come in the order of `names`."""
    if type(values) is np.ndarray and values.dtype.names is None:
        return values
    if _is_list_of_rows(values):
        values = [as_array(row, names, where) for row in values]
    if np.ma.isMaskedArray(values) and (mask := _without_fields(np.ma.getmaskarray(values))).any():
        raise ValueError(
            f"The data{where} is masked at index {first_index(mask)}. Drop or fill it first."
        )
    try:
        array = _without_fields(np.asarray(values))
    except (ValueError, TypeError, RuntimeError) as error:  # or a tensor that has a gradient
        raise ValueError(f"The data{where} is ragged, or is not an array: {error}") from None
    if array.dtype == object and all(is_number(cell) for cell in array.flat):
        array = array.astype(np.float64)  # a table whose columns differ in type
    if names and (given := column_names(values, where)) and given != names:
        array = array[..., column_order(given, names, where)]
    return array


def checked_parts(
    obs: Any, shapes: Mapping[str | None, Shape], names: Mapping[str | None, Names | None]
) -> dict[str | None, np.ndarray]:
    """An observation or a batch as arrays of finite numbers, by Dict key or under `None`."""
    if isinstance(obs, tuple) and len(obs) == 2 and isinstance(obs[1], Mapping):
        raise ValueError("This is the (obs, info) pair that reset returns. Pass obs alone.")
    parts = by_key(obs)
    if missing := [key for key in shapes if key not in parts]:
        if None in shapes:
            raise ValueError(f"Expected an array of shape {shapes[None]}, not a dict.")
        if None in parts:
            raise ValueError(f"Expected a dict with the keys {missing}, not {type(obs).__name__}.")
        raise ValueError(f"The observation is missing the keys {missing}. It has {list(parts)}.")
    parts = {key: _checked(parts[key], shapes.get(key), names.get(key), key) for key in parts}
    batches = {key: parts[key].shape[: parts[key].ndim - len(shapes[key])] for key in shapes}
    if len(set(batches.values())) > 1:
        raise ValueError(f"The keys have different batch shapes: {batches}.")
    return parts


def _checked(values: Any, shape: Shape | None, names: Names | None, key: str | None) -> np.ndarray:
    array, subject = as_array(values, names, under(key)), f"The observation{under(key)}"
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{subject} must be real numbers, not {array.dtype}.")
    if shape is not None and shape not in (array.shape, array.shape[1:]):
        raise WrongShape(
            f"{subject} has shape {array.shape}. Expected {shape}, or a batch of that."
        )
    if not np.isfinite(array).all():
        bad = ~np.isfinite(array)
        name = f" ({names[np.argmax(bad) % len(names)]!r})" if names else ""
        raise ValueError(
            f"{subject} is not finite: {array[bad][0]} at index {first_index(bad)}{name}."
        )
    return array


class WrongShape(ValueError):
    """An observation has neither the shape that is wanted, nor that of a batch."""


def _labels(values: Any) -> list[Any]:
    if isinstance(values, np.ndarray | np.void):  # a structured array, or one row of it
        return list(values.dtype.names or ())
    # PyArrow's table; a DataFrame; a named tuple; and a Series, which is one row of a DataFrame.
    for attribute in ("column_names", "columns", "_fields", "index"):
        # A plain getattr would also find a DataFrame's column of that name.
        if getattr_static(values, attribute, None) is not None:
            if np.iterable(labels := getattr(values, attribute)):
                return list(labels)
    return []


def _is_list_of_rows(values: Any) -> bool:
    """Whether `values` is a list of things that may each have names or a mask."""
    if type(values) not in (list, tuple) or not values or is_number(values[0]):
        return False
    return hasattr(values[0], "__array__") or hasattr(values[0], "_fields")


def _without_fields(array: np.ndarray) -> np.ndarray:
    """A structured array's fields as its last axis."""
    if array.dtype.names is None:
        return array
    if odd := [name for name in array.dtype.names if array.dtype[name].kind not in "biuf"]:
        raise ValueError(f"The field {odd[0]!r} holds {array.dtype[odd[0]]}, not single numbers.")
    return np.stack([array[name] for name in array.dtype.names], axis=-1)
