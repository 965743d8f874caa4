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

# %% Fit the country's centre line. CLOS fails: some airports lie far to the north of it, and they
# have a covariate in common. Typing errors would be as far out, but would share no profile.
fit = gdpar("latitude ~ longitude", airports)
print(fit.report)
fit.plot("clos").savefig(OUT / "airports_profile.png")

# %% The members are index labels. They are the airports of Alaska, which gdpar found from the
# coordinates alone. Few others share their longitudes, so the panel adds that a jump in the mean
# would fit as well. Whether they belong in the average is for you to decide.
members = airports.loc[fit.report.clos.members]
print(members.state.value_counts())

figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
axes.plot(airports.longitude, airports.latitude, ".", color="0.6", markersize=2, label="bulk")
axes.plot(members.longitude, members.latitude, "o", color="#D55E00", label="subgroup")
axes.set(xlabel="longitude", ylabel="latitude")
axes.legend()
figure.savefig(OUT / "airports_map.png")

# %% Those 8% of the rows raise the reference by two degrees, and from the edge of the range they
# make most of the slope. Fit the bulk alone; `subgroup="apart"` would keep them, under their own
# reference.
bulk = fit.remedy(subgroup="drop")
print(bulk)
slopes = pd.DataFrame({"all": fit.coef.estimate, "bulk": bulk.fits["bulk"].coef.estimate})
print(slopes)

# %% CLOS reports one subgroup at a time. The fresh panel finds the next, far to the south: Hawaii,
# with other Pacific islands. HOM may now divide north from south as well. That is a poor model of
# geography speaking, not a reason to keep splitting.
islands = airports.loc[bulk.report.clos.members]
print(islands.state.value_counts())
