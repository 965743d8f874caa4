"""The saved fits under tests/saved, which every later release must still open.

When a new format version is introduced, write its files with: python tests/saved_fits.py
"""

from pathlib import Path

import numpy as np
import pandas as pd

from gdpar import BayesOptions, HyperOptions, gdpar
from gdpar.storage import FORMAT_VERSION

FOLDER = Path(__file__).parent / "saved"
NEW_ROWS = pd.DataFrame({"x": [-1.0, 0.2, 3.0], "site": ["a", "b", "a"]})
MODELS = {
    "vcm": ("y ~ s(x, k=6) + site", None),
    "bayes": ("y ~ x + site", BayesOptions(draws=150, chains=2, retry=False)),
    "hyper": ("y ~ x + site", HyperOptions(hidden=(4,))),
}


def write():
    rng = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", periods=120, tz="Europe/Madrid")
    data = pd.DataFrame(
        {"x": rng.normal(size=120), "site": rng.choice(["a", "b"], 120), "day": days}
    )
    data["y"] = data.x + 3 * (data.index >= 70) + rng.normal(size=120)
    for path, (formula, options) in MODELS.items():
        fit = gdpar(formula, data, path=path, time="day", options=options)
        target = FOLDER / f"format{FORMAT_VERSION}-{path}.gdpar"
        fit.save(target)
        fit.predict(NEW_ROWS, "prediction").to_csv(target.with_suffix(".csv"), index=False)


if __name__ == "__main__":
    write()
