"""The three paths: does a network find anything in diabetes progression that a line misses?

Data: 442 patients, from Efron, Hastie, Johnstone and Tibshirani (2004), Least Angle Regression,
Annals of Statistics 32, 407-499; shipped with scikit-learn.
"""

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_diabetes

from gdpar import compare, gdpar

OUT = Path("out")
OUT.mkdir(exist_ok=True)
patients = load_diabetes(as_frame=True, scaled=False).frame.rename(
    columns={"target": "progression", "s3": "hdl", "s5": "log_triglycerides"}
)

# %% One formula, fitted by penalised likelihood, by MCMC and by an ensemble of networks. On the
# last, the terms feed one joint network, which is free to bend and to find interactions.
formula = "progression ~ bmi + bp + hdl + log_triglycerides"
fits = {path: gdpar(formula, patients, path=path) for path in ("vcm", "bayes", "hyper")}

# %% They agree on the reference and the verdict. Each panel adds its own path's checks: R-hat and
# divergences for MCMC, and the stability over seeds for the networks.
references = pd.concat({path: fit.theta_ref for path, fit in fits.items()})
print(references)
for fit in fits.values():
    print(fit.report, end="\n\n")

# %% They agree on the coefficients too. The networks' are average partial effects. The network
# path starts from the linear fit and leaves it only as far as held-out rows allow.
figure, panes = plt.subplots(1, 4, sharey=True, figsize=(10, 2.2), layout="constrained")
for axes, term in zip(panes, fits["vcm"].coef.index):
    for path, fit in fits.items():
        row = fit.coef.loc[term]
        axes.errorbar(row.estimate, path, xerr=(row.upper - row.lower) / 2, fmt="o", color="C0")
    axes.axvline(0, color="k", linewidth=0.8)
    axes.set(title=term, ylim=(2.5, -0.5))
figure.savefig(OUT / "diabetes_coefficients.png")

# %% `compare` refits two models on the same folds. The network predicts no better, which is the
# usual answer for a few hundred noisy rows. It does not show that the truth is linear, only that
# these rows cannot pay for more. `vcm` stands in for `bayes`, which would take longer to say so.
comparison = compare(fits["vcm"], fits["hyper"])
print(comparison)
