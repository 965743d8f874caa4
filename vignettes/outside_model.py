"""A model fitted elsewhere: does one Phillips curve describe fifty years?

Data: US inflation and unemployment by quarter, 1959 to 2009. From FRED and the Bureau of Labor
Statistics, compiled by Skipper Seabold. Public domain; shipped with statsmodels.
"""

# %%
from pathlib import Path

import pandas as pd
import statsmodels.formula.api as smf
from sklearn.ensemble import RandomForestRegressor
from statsmodels.datasets import macrodata

from gdpar import diagnose, gdpar

OUT = Path("out")
OUT.mkdir(exist_ok=True)
economy = macrodata.load_pandas().data
economy["date"] = pd.period_range("1959Q1", periods=len(economy), freq="Q")
# The first quarter has no inflation figure, so the second has no previous one.
quarters = economy.assign(previous=economy.infl.shift()).iloc[2:]

# %% The regression that an analyst might already have. It finds no effect of unemployment.
model = smf.ols("infl ~ previous + unemp", quarters).fit()
print(model.summary().tables[1])

# %% `diagnose` leaves the model as it is. REG fails: at the same unemployment and past inflation,
# the level of inflation moves from decade to decade and is not shown to return. "No effect" is a
# comparison between decades as much as between quarters.
report = diagnose(model, quarters, time="date")
print(report)
report.plot().savefig(OUT / "phillips_overview.png")

# %% Let the level move, as the panel advises, and the slope of unemployment is clearly negative.
# It describes the data, and is no causal effect.
remedied = gdpar("infl ~ previous + unemp", quarters, time="date").remedy()
print(remedied.summary)
moving = next(iter(remedied.fits.values()))  # its populations share their slopes
print(moving.coef)

# %% Attach the report: HTML for people, Markdown for the model card, JSON for a pipeline's gate.
(OUT / "phillips.html").write_text(report.to_html(), encoding="utf-8")
(OUT / "phillips.md").write_text(report.to_markdown(), encoding="utf-8")
(OUT / "phillips.json").write_text(report.to_json(), encoding="utf-8")

# %% A forest's own residuals flatter it, so `diagnose` cross-fits clones and leaves ours alone. A
# more flexible model is no cure: it too gives one answer for all periods, and REG fails again.
inputs = ["previous", "unemp"]
forest = RandomForestRegressor(50, min_samples_leaf=5, random_state=0)
forest.fit(quarters[inputs], quarters.infl)
forest_report = diagnose(forest, quarters, y="infl", time="date")
print(forest_report)
