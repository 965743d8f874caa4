"""A foreign subgroup: how far north is the average US airport?

Data: the coordinates of 3,376 airports, from OurAirports. Public domain; shipped with
vega_datasets. A map is a rare case where anyone can check the panel's answer by eye.
"""

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from vega_datasets import local_data

from gdpar import gdpar

OUT = Path("out")
OUT.mkdir(exist_ok=True)
airports = local_data.airports().set_index("iata")

# %% Fit the country's centre line. CLOS fails: a few airports lie far to the south of it, and they
# have a covariate in common. Typing errors would be as far out, but would share no profile.
fit = gdpar("latitude ~ longitude", airports)
print(fit.report)
fit.plot("clos").savefig(OUT / "airports_profile.png")

# %% The members are index labels. They are Pacific islands: Hawaii, American Samoa, Guam and the
# Northern Marianas (CQ). gdpar found them from the coordinates alone. (The file puts
# Guam and the Marianas at 145 degrees west, though they lie east.)
members = airports.loc[fit.report.clos.members]
print(members.state.value_counts())

figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
axes.plot(airports.longitude, airports.latitude, ".", color="0.6", markersize=2, label="bulk")
axes.plot(members.longitude, members.latitude, "o", color="#D55E00", label="subgroup")
axes.set(xlabel="longitude", ylabel="latitude")
axes.legend()
figure.savefig(OUT / "airports_map.png")

# %% Under 1% of the rows hardly move the reference, but from the edge of the range they flatten
# the slope. Fit the bulk alone; `subgroup="apart"` would keep them, under their own reference.
# The fresh panel need not be clean: latitudes on a map are lumpy, and HOM may now divide north
# from south. That is a poor model of geography speaking, not a reason to keep splitting.
bulk = fit.remedy(subgroup="drop")
print(bulk)
slopes = pd.DataFrame({"all": fit.coef.estimate, "bulk": bulk.fits["bulk"].coef.estimate})
print(slopes)

# %% The map also shows what CLOS does not claim. Alaska is as remote, but its 263 airports have
# their longitudes almost to themselves, so a curve can reach them. No test can tell that from a
# bend in the mean, and the panel reports it as one. The Caribbean and the far western Pacific
# escape too. Whether they belong in the average is for you to decide.
curved = gdpar("latitude ~ s(longitude)", airports.drop(members.index))
curved.plot("curves").savefig(OUT / "airports_curve.png")
