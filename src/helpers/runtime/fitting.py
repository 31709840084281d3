"""Moments from what a user has: rows of data, or a mean and a variance."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from helpers.runtime.moments import Moments, Names, feature, under
from helpers.runtime.spaces import Shape
from helpers.runtime.tables import as_array, by_key, column_names, is_number

CHUNK_VALUES = 2**18  # 2 MiB of float64 at a time
FEWEST_OBSERVATIONS = 8  # a shorter list is too few observations to fit, so it holds batches


def given_moments(mean: Any, var: Any, count: Any, names: Any) -> dict[str | None, Moments]:
    """The arguments of `Normalizer.from_arrays`, by Dict key or under `None`."""
    means, variances, named = by_key(mean), by_key(var), {} if names is None else by_key(names)
    counts = by_key(count) if isinstance(count, Mapping) else dict.fromkeys(means, count)
    if not (means.keys() == variances.keys() == counts.keys() and named.keys() <= means.keys()):
        raise ValueError(
            "For Dict observations, mean, var and names must be dicts of the same keys."
        )
    return {
        key: _given(means[key], variances[key], counts[key], named.get(key), under(key))
        for key in means
    }


def _given(mean: Any, var: Any, count: Any, names: Any, where: str) -> Moments:
    if isinstance(names, str | set) or not isinstance(names, Iterable | None):
        raise ValueError(f"The names{where} must be a list, with a string for each feature.")
    if names is None:
        names = column_names(mean, where) or column_names(var, where)
    names = None if names is None else tuple(names)
    mean, var = as_array(mean, names, where), as_array(var, names, where)
    for name, values in (("mean", mean), ("variance", var)):
        if values.dtype.kind not in "iuf" or not values.size:
            raise ValueError(f"The {name}{where} must be numbers, unlike {values}.")
    if np.ndim(count) or np.asarray(count).dtype.kind not in "iuf":
        raise ValueError(f"The count{where} must be one number, unlike {count}.")
    return Moments(mean, var, count, names)


def fit_moments(rows: Any, shape: Any = None) -> dict[str | None, Moments]:
    """Stream `rows` in float64. The result is keyed by Dict key, or by `None` for plain arrays."""
    shapes = {key: tuple(each) for key, each in by_key(shape).items() if each is not None}
    is_stream = not (isinstance(rows, Mapping) or hasattr(rows, "__array__"))
    if is_stream and (isinstance(rows, str | bytes) or not isinstance(rows, Iterable)):
        raise ValueError(f"fit needs an array, a table or an iterable, not {type(rows).__name__}.")
    if isinstance(rows, Sequence) and len(rows) >= FEWEST_OBSERVATIONS and not shapes:
        _refuse_equal_matrices(rows)
    total: dict[str | None, Moments] = {}
    names: dict[str | None, Names | None] = {}
    done = 0
    for item in map(by_key, rows if is_stream else [rows]):
        if names and item.keys() != names.keys():
            raise ValueError(f"Row {done} has the keys {list(item)}, unlike the rows before it.")
        lengths = {}
        for key, values in item.items():
            where = under(key)
            names[key] = names.get(key) or column_names(values, where)
            batch = _as_batch(values, names[key], shapes.get(key), is_stream, done, where)
            lengths[key] = len(batch)
            for moments in _chunk_moments(batch, names[key], done, where):
                if key in total and moments.mean.shape != total[key].mean.shape:
                    raise ValueError(
                        f"Row {done}{where} has features of shape {moments.mean.shape}, "
                        f"but the rows before it have {total[key].mean.shape}."
                    )
                total[key] = total[key].plus(moments) if key in total else moments
        if len(set(lengths.values())) != 1:
            raise ValueError(
                f"From row {done}, the keys hold different numbers of rows: {lengths}. "
                "If this is one observation, give each key's shape as shape=."
            )
        done += max(lengths.values())
    if not done:
        raise ValueError("The data is empty: there is no row to fit.")
    return {key: replace(moments, names=names[key]) for key, moments in total.items()}


def _refuse_equal_matrices(items: Sequence[Any]) -> None:
    """Stop where each item could be one observation or a batch, which give different results."""
    for key, first in by_key(items[0]).items():
        shape = as_array(first).shape
        shapes = (as_array(by_key(item).get(key)).shape for item in items)
        if len(shape) > 1 and not column_names(first) and all(each == shape for each in shapes):
            raise ValueError(
                f"This list holds arrays of shape {shape}{under(key)}, so it can be read in two "
                f"ways. Pass shape={shape} if each is one observation, or shape={shape[1:]} if "
                "each is a batch of them."
            )


def _as_batch(
    values: Any, names: Names | None, shape: Shape | None, is_stream: bool, row: int, where: str
) -> np.ndarray:
    """An item as (rows, features...). Without `shape`, only a stream's vector is a single row."""
    if shape is None and isinstance(values, list) and values:
        if hasattr(values[0], "requires_grad") and values[0].ndim > 1:
            raise ValueError(
                f"Row {row}{where} is a list of tensors, as a DataLoader gives. Pass the batches "
                "of observations alone, or give one observation's shape as shape=."
            )
    array = as_array(values, names, where)
    subject = f"From row {row}, the data{where} has shape {array.shape}"
    if shape is not None:
        if shape not in (array.shape, array.shape[1:]):
            raise ValueError(f"{subject}. Expected {shape}, or a batch of that.")
        return array[None] if array.shape == shape else array
    if array.ndim > 1 or not array.size:
        return array
    if array.ndim == 1 and is_stream:
        return array[None]
    raise ValueError(
        f"{subject}, not (rows, features). For a single feature, use reshape(-1, 1). "
        "For a dict of columns or of single values, make a DataFrame."
    )


def _chunk_moments(
    batch: np.ndarray, names: Names | None, first_row: int, where: str
) -> Iterator[Moments]:
    """The moments of each chunk of rows, once its cells are known to be finite numbers."""
    if len(batch) and not batch.size:
        raise ValueError(f"Row {first_row}{where} is empty: it has no features.")
    step = max(1, CHUNK_VALUES * len(batch) // max(1, batch.size))
    for start in range(0, len(batch), step):
        chunk = batch[start : start + step]
        if chunk.dtype == object:
            bad = ~np.vectorize(lambda cell: is_number(cell) and np.isfinite(float(cell)))(chunk)
        elif chunk.dtype.kind in "biuf":
            bad = ~np.isfinite(chunk)
        else:
            raise ValueError(
                f"From row {first_row}, the data{where} is {chunk.dtype}, not numbers."
            )
        if bad.any():
            row = int(np.argmax(bad.reshape(len(chunk), -1).any(axis=1)))
            cell = chunk[bad][:1].item()
            raise ValueError(
                f"Row {first_row + start + row}, {feature(bad[row], None, names)}{where} "
                f"is {cell!r}, which is {'text' if isinstance(cell, str) else 'not a finite number'}. "
                "Convert, drop or fill it first."
            )
        origin = chunk[0].astype(np.float64)  # sums of small differences lose less
        chunk = chunk.astype(np.float64, order="C") - origin
        yield Moments(origin + chunk.mean(axis=0), chunk.var(axis=0), len(chunk))
