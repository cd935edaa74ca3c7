from concurrent.futures import ThreadPoolExecutor

import matplotlib
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

matplotlib.use("Agg")
settings.register_profile(
    "quick", max_examples=5, deadline=None, derandomize=True, database=None
)
settings.load_profile("quick")


@pytest.fixture
def two_threads():
    """Begin above one thread, with no thread of the test's holding the limit."""
    with ThreadPoolExecutor(1) as pool:
        limiter = pool.submit(threadpool_limits, 2, "blas").result()
    yield
    with ThreadPoolExecutor(1) as pool:
        pool.submit(limiter.restore_original_limits).result()
