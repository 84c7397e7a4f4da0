"""Predictions from any framework; curvbench is not even imported.

curvbench generate --task sphere/heat --out heat.zarr
python examples/my_predictions.py heat.zarr predictions.npy
curvbench evaluate --predictions predictions.npy --data heat.zarr --name "source only"
"""

import sys

import numpy as np
import xarray

data = xarray.open_zarr(sys.argv[1], consolidated=False)
test = data.isel(trajectory=data.split.values == 2)
u, f = test.u.values[:, :-1], test.f.values[:, :-1]  # The last frame is only ever a target.
dt = float(data.time[1] - data.time[0])

# (trajectory, time, vertex): the frame after each input frame, in physical units.
np.save(sys.argv[2], u + dt * f / 2)
