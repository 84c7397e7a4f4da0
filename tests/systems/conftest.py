import pytest

import curvbench


@pytest.fixture
def solved(tmp_path):
    """The dataset of one trajectory, on a part that is first saved as a file."""

    def generate(part=None, suffix=".vtp", **options):
        if part is not None:
            options["mesh"] = tmp_path / f"part{suffix}"
            part.save(options["mesh"])
        options = {"trajectories": 1, "workers": 1, "overwrite": True} | options
        return curvbench.generate(tmp_path / "solved.zarr", **options)

    return generate
