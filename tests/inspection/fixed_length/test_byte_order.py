import numpy as np
import pytest

from tfload.inspection.fixed_length.byte_order import is_reversed

# Data whose reversal is plain to see.
CLEAR = {
    "normal": (lambda r, n: r.normal(size=n), "f2 f4 f8 c8"),
    "uniform": (lambda r, n: r.random(n), "f2 f4 f8"),
    "prices": (lambda r, n: r.lognormal(5, 2, n).round(2), "f4 f8"),
    "gaps": (lambda r, n: np.where(r.random(n) < 0.5, np.nan, r.normal(size=n)), "f4 f8"),
    "sparse": (lambda r, n: r.normal(size=n) * (r.random(n) < 0.1), "f4 f8"),
    "classes": (lambda r, n: r.integers(10, size=n), "i4 u4 i8 f2 f4 f8"),
    "binary": (lambda r, n: r.integers(2, size=n), "i4 i8 f2 f4 f8"),
    "signed": (lambda r, n: r.integers(-1000, 1000, n), "i2 i4 i8"),
    "12 bits": (lambda r, n: r.integers(4096, size=n), "i2 u2 i4"),
    "tokens": (lambda r, n: r.integers(50_000, size=n), "i4 i8"),
    "milliseconds": (lambda r, n: 1_700_000_000_000 + r.integers(10**9, size=n), "i8"),
}
ORDINARY = CLEAR | {
    "hashes": (lambda r, n: r.integers(2**63, size=n) * 2 + r.integers(2, size=n), "i2 u2 i4 u4 i8 u8"),
    "tiny": (lambda r, n: 10.0 ** r.uniform(-44, -20, n), "f4 f8"),
    "gradients": (lambda r, n: r.normal(size=n) * 1e-5, "f2 f4"),
    "huge": (lambda r, n: r.random(n) * 1e30, "f4 f8"),
    "fill values": (lambda r, n: r.choice([9.96921e36, -3.4028235e38, 1e20, 1.0], n), "f4 f8"),
    "masks": (lambda r, n: r.choice([0, -np.inf], n), "f2 f4 f8"),
    "widened audio": (lambda r, n: r.integers(-128, 128, n) * 256, "i2 i4"),
    "left-aligned": (lambda r, n: r.integers(1024, size=n) * 64, "u2 i2"),
    "24-bit audio": (lambda r, n: r.integers(-(2**23), 2**23, n) * 256, "i4"),
    "sizes": (lambda r, n: r.choice([256, 512, 1024, 2048], n), "i2 i4 i8 f2 f4"),
    "fixed point": (lambda r, n: r.integers(200, size=n) << 16, "i4 i8"),
    "dates": (lambda r, n: r.integers(18_000, 20_000, n) * 86_400 * 10**9, "i8"),
    "seconds": (lambda r, n: 1_700_000_000 + r.integers(10**4, size=n) * 3600, "i4 i8 f8"),
    "sentinels": (lambda r, n: r.choice([0, -(2**31)], n), "i4 i8"),
    "counter": (lambda r, n: np.arange(n), "i2 i4 i8 f2 f4"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ORDINARY)
def test_no_false_alarm(name):
    make, dtypes = ORDINARY[name]
    for dtype in dtypes.split():
        for seed, count in enumerate([1, 2, 3, 5, 10, 30, 100, 4096] * 5):
            values = make(np.random.default_rng(seed), count)
            assert not any(is_reversed(values.astype(order + dtype)) for order in "<>"), (dtype, seed, count)


@pytest.mark.parametrize("name", CLEAR)
def test_reversed_bytes_are_noticed(name):
    make, dtypes = CLEAR[name]
    for dtype in dtypes.split():
        with np.errstate(all="ignore"):
            assert is_reversed(make(np.random.default_rng(0), 2000).astype(dtype).byteswap()), dtype


def test_multiples_of_256_in_16_bits_are_suspect_only_as_labels():
    values = np.arange(10, dtype="i2").byteswap()
    assert (is_reversed(values), is_reversed(values, is_label=True)) == (False, True)
