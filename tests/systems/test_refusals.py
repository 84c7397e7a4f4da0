import pytest

import curvbench
from curvbench import CurvbenchError

HEAT = "dt(u) = lap(u)"
PLATE = {"surface": None, "height": "0", "resolution": 6}
STEADY = {"dt": None, "steps": None}
CASES = {
    "ill-posed": {"equation": "dt(u) = -lap(u)"},
    "as in backward diffusion": {"equation": "dt(u) = div(u*grad(u))", "initial": "z"},
    "Unknown variable 'k'": {"equation": "dt(u) = k*lap(u)"},
    "Unknown function": {"equation": "dt(u) = curl(u)"},
    "is a vector, where a scalar belongs": {"equation": "dt(u) = grad(u)"},
    "a vector stands where a scalar belongs": {"equation": "dt(u) = u + grad(u)"},
    r"div\(VECTOR\)": {"equation": "dt(u) = div(u)"},
    "a further one needs an --equation": {"equation": "dt(c) = lap(mu)"},
    "Two equations belong to u": {"equation": [HEAT, "u = 1"]},
    "no unique solution: its equations": {"equation": "lap(u) = z"} | STEADY,
    "two first guesses": {"equation": "lap(u) + 5*u - u^3 = z/10"} | STEADY,
    "blew up": {"equation": "dt(u) = lap(u) + u^2", "initial": "5 + z", "dt": 1},
    "w = lap": {"equation": "dt(u) = -lap(lap(u))"},
    "Only a number or a parameter may multiply": {"equation": "dt(u) = u*lap(u)"},
    "must be positive": {"equation": "(z - 0.1)*dt(u) = lap(u)"},
    "with one = between two sides": {"equation": "dt(u) + lap(u)"},
    "from 1 to 32 equations": {"equation": [f"dt(u{i}) = u{i}" for i in range(33)]},
    "Unknown field 'v'": {"equation": HEAT, "initial": "v = 1"},
    "given twice": {"equation": HEAT, "initial": ["u = 1", "u = z"]},
    "No formula depends on the --param k": {"equation": HEAT, "params": {"k": (1, 2)}},
    "No equation holds the --given a": {"equation": HEAT, "given": "a = z"},
    "keeps the name 'mass'": {"equation": "dt(mass) = lap(mass)"},
    "--pde does not go with --equation": {"equation": HEAT, "pde": "wave"},
    "matches no edge of a rim": {"equation": HEAT, "flux": "z > 0: 1"},
    "conflict": {"equation": HEAT, "fixed": ["x == 1: 0", "y == 1: 1"]} | PLATE,
    "no finite source": {"equation": HEAT, "solution": "abs(z)"},
    "conflicts with --steps": {"equation": "u = z"},
    "Cannot read": {"equation": "dt(u) = __import__('os').system('false')"},
}


@pytest.mark.parametrize("cause", CASES)
def test_a_refusal_names_its_cause_and_leaves_nothing(cause, tmp_path):
    options = {"surface": "sphere", "resolution": 1, "trajectories": 1, "dt": 0.1, "steps": 2}
    with pytest.raises(CurvbenchError, match=cause):
        curvbench.generate(tmp_path / "x.zarr", **options | CASES[cause])
    assert not list(tmp_path.iterdir())
