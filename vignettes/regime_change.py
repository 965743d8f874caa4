"""A regime change: is there such a thing as the normal US real interest rate?

Data: the three-month Treasury bill rate less inflation, by quarter from 1959 to 2009. From FRED,
Federal Reserve Bank of St. Louis, compiled by Skipper Seabold. Public domain; shipped with
statsmodels.
"""

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from statsmodels.datasets import macrodata

from gdpar import gdpar

OUT = Path("out")
OUT.mkdir(exist_ok=True)
economy = macrodata.load_pandas().data
economy.index = pd.period_range("1959Q1", periods=len(economy), freq="Q", name="date")
rates = economy[["realint"]].iloc[1:]  # the first quarter has no inflation figure

# %% Over all fifty years the rate is not shown to return to its mean of 1.3%. REG calls it
# wandering, which is a Caution, and names its largest moves.
whole = gdpar("realint ~ 1", rates, time="date")
print(whole.report)
whole.plot("reg").savefig(OUT / "rates_course.png")

# %% From 1961 to 1986, the years that Bai and Perron (2003) studied, steps describe it better than
# a walk. The mean averages over the negative rates of the 1970s and the very high ones of the early
# 1980s. REG fails and dates the breaks, and the remedy gives each regime its reference.
fit = gdpar("realint ~ 1", rates.loc["1961Q1":"1986Q3"], time="date")
print(fit.report)
fit.plot("reg").savefig(OUT / "rates_regimes.png")
print(fit.remedy())

# %% That was hindsight. Would we have known at the time? Fit the years up to 1970, then feed the
# monitor a year at a time. However often we look, the chance of a false alarm stays under 5%.
monitor = gdpar("realint ~ 1", rates.loc[:"1970Q4"], time="date").monitor()
e_values = {}
for year in range(1971, 2010):
    state = monitor.update(rates[rates.index.year == year])
    e_values[year] = state.e_value
    print(year, state)
    if state.alarm:
        break

# %% The alarm dates the change to about the same quarter as the panel, but comes years after it.
# That is the price of the guarantee with so short a baseline and four rows a year.
figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(7, 4.5), layout="constrained")
seen = rates[rates.index.year <= year]
top.plot(seen.index.year + (seen.index.quarter - 1) / 4, seen.realint)
top.axvline(state.change_time.year + (state.change_time.quarter - 1) / 4, color="C1")
top.set(ylabel="real rate (%)", title=f"Alarm at the end of {year}, dated {state.change_time}")
bottom.semilogy([seen_to + 1 for seen_to in e_values], list(e_values.values()), "o-")
bottom.axhline(1 / monitor.alpha, color="k", linestyle="--")
bottom.set(ylabel="e-value", xticks=range(1960, year + 2, 5))
figure.savefig(OUT / "rates_monitor.png")
