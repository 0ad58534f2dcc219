"""Whether a field's values make far more sense with their bytes reversed.

Being odd as they are is not enough, since hashes and tiny probabilities are odd either way.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# With fewer different values than this, chance can make them all look sensible when reversed.
_MANY = 12


def is_reversed(values: NDArray[Any], is_label: bool = False) -> bool:
    if values.dtype.kind not in "iufc" or values.dtype.itemsize == 1:
        return False
    values = values.astype(values.dtype.newbyteorder("=")).ravel()
    if values.dtype.kind == "c":
        values = values.view(values.real.dtype)
    values = values[values != 0]
    if not values.size:
        return False
    if values.dtype.kind != "f":
        return _integers(values, values.byteswap(), is_label)
    if values.dtype.itemsize == 2:
        return _halves(values, values.byteswap())
    return _floats(values, values.byteswap())


def _integers(stored: NDArray[Any], swapped: NDArray[Any], is_label: bool) -> bool:
    large, small = (float(np.abs(values.astype(np.float64)).max()) for values in (stored, swapped))
    distinct, bits = len(np.unique(stored)), 8 * stored.dtype.itemsize
    if bits == 16:
        if (stored % 256).any():
            return distinct >= 32 and 8 * small <= large
        # Multiples of 256 are ordinary as sizes, and as 8-bit samples that were widened.
        return is_label and small < 256
    # Round numbers end in zero bytes too: a date in nanoseconds has two.
    fits = small < (2**22 if bits == 32 else 2**44) and large >= 2 ** (bits - 8) and 256 * small <= large
    return fits and (distinct >= 3 or is_label or small == 1)


def _floats(stored: NDArray[Any], swapped: NDArray[Any]) -> bool:
    # NaN is a usual mark for a missing value, on either side.
    known = ~(np.isnan(stored) | np.isnan(swapped))
    stored, swapped = np.abs(stored[known]), np.abs(swapped[known])
    if not stored.size or np.mean(_is_usual(swapped)) < 0.99:
        return False
    odd = stored[~_is_usual(stored)]
    # A round number has an empty mantissa, which becomes an empty exponent.
    subnormal = np.mean(stored < np.finfo(stored.dtype).tiny)
    return bool(subnormal > 0.9 or (odd.size > 0.3 * stored.size and len(np.unique(odd)) >= _MANY))


def _is_usual(sizes: NDArray[Any]) -> NDArray[np.bool_]:
    return (sizes == 0) | ((sizes > 1e-15) & (sizes < 1e15))


def _halves(stored: NDArray[Any], swapped: NDArray[Any]) -> bool:
    """Judge float16 by its NaNs, of which programs write only one or two kinds, and by whole numbers."""
    if not np.isfinite(swapped).all():
        return False
    kinds_of_nan = len(np.unique(stored[np.isnan(stored)].view(np.uint16)))
    whole = (swapped == np.round(swapped)).all() and (np.abs(stored) < np.finfo(np.float16).tiny).all()
    return bool(kinds_of_nan >= 4 or (whole and stored.size >= _MANY))
