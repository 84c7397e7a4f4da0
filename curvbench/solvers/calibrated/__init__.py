"""Coarse solvers with a few constants that are fitted to data. They are `calibrated`."""

from curvbench.pdes import Barkley
from curvbench.pdes.physics import Physics
from curvbench.solvers.calibrated.barkley import SplitBarkley

SPLITTINGS: dict[type[Physics], type[SplitBarkley]] = {Barkley: SplitBarkley}
