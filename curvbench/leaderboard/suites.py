"""Named sweeps."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Suite:
    description: str = ""
    tasks: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    probes: tuple[str, ...] = ()


_CLASSICAL = ("persistence", "fem", "linear")

SUITES = {
    "paper": Suite(
        description="The ten tasks of the curvature paper's Tables 1, 5 and 6.",
        tasks=(
            *("wrinkle/heat", "wrinkle/p-laplacian", "wrinkle/wave"),
            *("elliptic-paraboloid/heat", "torus/wave", "sphere/heat"),
            *("hyperbolic-paraboloid/p-laplacian", "elliptic-paraboloid/heterogeneous-heat"),
            *("torus/p-laplacian", "bunny/heat"),
        ),
        models=(
            *_CLASSICAL,
            *("deeponet", "fourier-transformer", "galerkin-transformer", "mgkn", "gnot", "gino"),
            *(
                "transolver",
                "gat",
                "curv-gat",
                "curv-gt",
                "la2former",
                "diffusionnet",
                "curvformer",
            ),
        ),
    ),
    "generalization": Suite(
        description="Unseen shapes and the wrinkle, with every probe.",
        tasks=("shapes/heat", "shapes/p-laplacian", "wrinkle/heat", "wrinkle/p-laplacian"),
        models=(
            *_CLASSICAL,
            *("gat", "meshgraphnet", "diffusionnet", "transolver", "la2former", "curvformer"),
        ),
        probes=("all",),
    ),
}
