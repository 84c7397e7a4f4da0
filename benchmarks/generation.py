"""Generation against differentiating each solution with sympy, and how it scales."""

import tempfile
import time
from statistics import median

from processes import run_command

SOLUTIONS_BY_SYMPY = 3


def seconds_by_sympy() -> float:
    """For one solution of wrinkle/p-laplacian: differentiate in the chart, compile and evaluate."""
    import numpy as np
    import sympy

    from curvbench.generators.build import make_generator
    from curvbench.generators.stored import Key
    from curvbench.generators.tasks import task_recipe

    recipe = task_recipe("wrinkle/p-laplacian")
    generator, surface = make_generator(recipe), recipe.symbolic_surface
    p, q, t = sympy.symbols("p q t", real=True)
    position, metric = surface.embed(p, q), surface.metric(p, q)
    determinant = metric[0, 0] * metric[1, 1] - metric[0, 1] ** 2
    inverse = sympy.Matrix([[metric[1, 1], -metric[0, 1]], [-metric[0, 1], metric[0, 0]]])
    inverse, volume = inverse / determinant, sympy.sqrt(determinant)
    durations = []
    for key in (Key(0, i) for i in range(SOLUTIONS_BY_SYMPY)):
        start, waves = time.perf_counter(), generator.family.waves(key)
        modes = zip(waves.amplitudes, waves.wavevectors, waves.frequencies, strict=True)
        u = sum(abs(c) * sympy.cos(position.dot(k) + w * t + np.angle(c)) for c, k, w in modes)
        partials = sympy.Matrix([u.diff(p), u.diff(q)])
        gradient = inverse * partials
        flux = volume * sympy.sqrt(gradient.dot(partials)) * gradient
        source = u.diff(t) - (flux[0].diff(p) + flux[1].diff(q)) / volume
        function = sympy.lambdify([p, q, t], [u, source], cse=True, docstring_limit=0)
        _, f = function(*surface.mesh().vertices.T[:2], generator.times[:, None])
        durations.append(time.perf_counter() - start)
        np.testing.assert_allclose(f, generator.trajectories([key])["f"][0], atol=1e-8)
    return median(durations)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        options = "--surface wrinkle --pde p-laplacian --workers 1"
        generate = f"generate {options} --overwrite --out {folder}/d"
        usual = min(run_command(generate) for _ in range(3))
        tenfold = run_command(f"{generate} --trajectories 4950")
        million = run_command(f"{generate} --resolution 1000 --trajectories 5")
    slow = 495 * seconds_by_sympy()
    print(f"495 solutions: {usual.seconds:.2f} s as a whole process, {usual.megabytes:.0f} MB")
    print(f"sympy on each: {slow:.0f} s, which is {slow / usual.seconds:.0f}× as long")
    print(
        f"ten times the trajectories: {tenfold.seconds / usual.seconds:.1f}× the time, "
        f"{tenfold.megabytes / usual.megabytes:.2f}× the memory"
    )
    print(f"a million vertices, 5 solutions: {million.seconds:.0f} s, {million.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
