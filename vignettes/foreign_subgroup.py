"""A foreign subgroup: which of these cars are not really cars?

Data: 406 models of 1970 to 1982, published by Donoho and Ramos (1982) through StatLib, and
shipped with vega_datasets.
"""

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from vega_datasets import local_data

from gdpar import gdpar

OUT = Path("out")
OUT.mkdir(exist_ok=True)
cars = pd.read_json(local_data.cars.filepath).rename(
    columns={"Acceleration": "seconds", "Horsepower": "power", "Weight_in_lbs": "weight"}
)

# %% Model the seconds that a car takes to reach 60 mph. CLOS fails: a few are much slower than
# their power and weight imply, and they have something in common. Stray errors would not.
fit = gdpar("seconds ~ power + weight", cars)
print(fit.report)
fit.plot("clos").savefig(OUT / "cars_profile.png")

# %% The members are index labels. Four of them are pickup trucks of 1970: the Ford F250, Chevrolet
# C20, Dodge D200 and International Harvester 1200D. gdpar never saw the names. Any others are
# merely unusual, as a subgroup's edge is a statistical guess. Read the list before acting on it.
members = cars.loc[fit.report.clos.members]
print(members[["Name", "power", "weight", "seconds"]])

figure, axes = plt.subplots(figsize=(7, 4.5), layout="constrained")
axes.plot(cars.power, cars.seconds, ".", color="0.6")
axes.plot(members.power, members.seconds, "o", color="#D55E00")
for car in members.itertuples():
    axes.annotate("  " + " ".join(car.Name.split()[:2]), (car.power, car.seconds), fontsize=8)
axes.set(xlabel="horsepower", ylabel="seconds to 60 mph", xlim=(40, 260))
figure.savefig(OUT / "cars_members.png")

# %% So few rows hardly move the reference, but they do flatten the slope of power. Fit the bulk
# alone; `subgroup="apart"` would keep them, under a reference of their own.
bulk = fit.remedy(subgroup="drop")
print(bulk)
slopes = {"all": fit.coef.estimate, "bulk": bulk.fits["bulk"].coef.estimate}
print(pd.DataFrame(slopes))

# %% "Foreign" means foreign to this model. The trucks sit at the edge of the range of power, where
# a smooth has room to bend towards them. The verdict may then soften, although they are still
# trucks. Choose the formula on its merits, and before looking at the panel.
flexible = gdpar("seconds ~ s(power) + weight", cars)
print(flexible.report)
flexible.plot("curves").savefig(OUT / "cars_curve.png")
