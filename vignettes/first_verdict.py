"""A first verdict: what did a Belgian household spend on food?

Data: Engel's 235 household budgets, in francs, as used by Koenker and Bassett (1982), Econometrica
50, 43-61. Public domain; shipped with statsmodels.
"""

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from statsmodels.datasets import engel

from gdpar import gdpar

OUT = Path("out")
OUT.mkdir(exist_ok=True)
households = engel.load_pandas().data

# %% Start with a straight line. Its reference is the mean spending over all households.
line = gdpar("foodexp ~ income", households)
print(line.summary())
line.plot().savefig(OUT / "engel_overview.png")

# %% The verdict is "conditionally valid". HOM and CLOS pass, each saying how large a violation it
# would have caught. The budgets have no dates, so REG cannot be tested, which rules out "valid".
#
# The line fits badly all the same: richer households vary more. That is misfit, not a second
# population, so it appears as a note. Act on it, on the log scale that suits money.
curve = gdpar(["foodexp ~ log(income)", "sigma ~ log(income)"], households, family="lognormal")
print(curve.summary())

# %% The elasticity is below one. This is Engel's law: food's share falls as income rises. The
# reference is now the mean of log spending, so its exponential is a geometric mean.
elasticity = curve.coef.loc["log(income)"]
print(f"Elasticity {elasticity.estimate:.2f} ({elasticity.lower:.2f} to {elasticity.upper:.2f})")

# %% Conformal intervals cover 90% of new households under either model, but only on average. The
# line's are too wide for the poor and too narrow for the rich, so the note was worth acting on.
incomes = pd.DataFrame({"income": np.geomspace(350, 5000, 100)})
figure, panes = plt.subplots(1, 2, sharey=True, figsize=(9, 3.5), layout="constrained")
for axes, title, fit in zip(panes, ("Straight line", "Lognormal"), (line, curve)):
    band = fit.predict(incomes, interval="conformal", level=0.9)
    axes.fill_between(incomes.income, band.lower, band.upper, alpha=0.25)
    axes.plot(incomes.income, band["mean"])
    axes.plot(households.income, households.foodexp, "k.", markersize=3)
    axes.set(title=f"{title}, 90% conformal band", xlabel="income", ylabel="food spending")
    axes.set(xscale="log", yscale="log")
figure.savefig(OUT / "engel_intervals.png")
