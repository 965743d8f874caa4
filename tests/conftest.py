import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(20)


@pytest.fixture
def data(rng):
    """Valid Gaussian data with two numbers, a factor and a time."""
    n = 400
    frame = pd.DataFrame(
        {
            "x1": rng.normal(size=n),
            "x2": rng.uniform(1, 5, n),
            "site": rng.choice(["a", "b", "c"], n),
            "t": np.arange(n),
        }
    )
    mean = 2 + frame.x1 - 0.5 * frame.x2 + (frame.site == "b")
    return frame.assign(y=mean + rng.normal(size=n))
