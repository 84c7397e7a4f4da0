"""What each of the thirty exact tasks tells apart: `curvbench verify`'s scores, as a table."""

import curvbench


def main() -> None:
    print("| Task | Pointwise fit | Finite elements | Exact operator | Pointwise / exact |")
    print("|---|--:|--:|--:|--:|")
    for task in curvbench.catalogue("tasks"):
        if task["truth"] != "exact" or task["name"].startswith("shapes/"):
            continue
        report = curvbench.verify(curvbench.load_task(task["name"]).path)
        assert report.ok, report
        pointwise, fem, exact = report.scores.values()
        cells = [f"`{task['name']}`", *(f"{x:.3g}" for x in (pointwise, fem, exact))]
        print(f"| {' | '.join(cells)} | {pointwise / exact:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
