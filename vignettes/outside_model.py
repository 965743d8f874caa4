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

from gdpar import diagnose

OUT = Path("out")
OUT.mkdir(exist_ok=True)
economy = macrodata.load_pandas().data
economy["date"] = pd.period_range("1959Q1", periods=len(economy), freq="Q")
# The first quarter has no inflation figure, so the second has no previous one.
quarters = economy.assign(previous=economy.infl.shift()).iloc[2:]

# %% The regression that an analyst might already have. It finds no effect of unemployment.
model = smf.ols("infl ~ previous + unemp", quarters).fit()
print(model.summary().tables[1])

# %% `diagnose` leaves the model as it is. REG fails: the 1970s stand apart, and the slope of
# unemployment, clearly negative before the early 1980s, is near zero after. "No effect" describes
# only the last period. The slopes are descriptions of each period, not causal effects.
report = diagnose(model, quarters, time="date")
print(report)
report.plot().savefig(OUT / "phillips_overview.png")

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
