import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from eddl.nn import arrays


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("rows", "inner", "columns"), [(1, 1, 1), (5, 3, 16), (24, 7, 32), (29, 16, 9), (13, 700, 128)]
)
def test_strips_give_the_whole_product(rows, inner, columns, transposed, monkeypatch):
    monkeypatch.setattr(arrays, "strips_pay", lambda: True)
    random = np.random.default_rng(0)
    order = "F" if transposed else "C"
    # Small whole numbers add up exactly in any order.
    left, right = (
        random.integers(-9, 9, shape).astype(np.float32, order=order)
        for shape in [(rows, inner), (inner, columns)]
    )
    out = np.full((rows, columns), np.nan, np.float32)
    arrays.Multiplier()(left, right, out)
    assert np.array_equal(out, left @ right)


@pytest.mark.parametrize("threads", [1, 2])
def test_strips_are_for_one_thread_of_the_wheels_openblas_on_avx512(threads):
    with threadpool_limits(threads):
        expected = any(
            "scipy_openblas64" in pool["filepath"]
            and pool["architecture"].encode() in arrays.AVX512_CORES
            and pool["num_threads"] == 1
            for pool in threadpool_info()
        )
        assert arrays.strips_pay() == expected
