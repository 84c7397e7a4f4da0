"""What each of the thirty exact tasks tells apart: `curvbench verify`'s scores, as a table."""

import curvbench


def main() -> None:
    print("| Task | Pointwise fit | `fem` | `meshfree` | Exact operator |")
    print("|---|--:|--:|--:|--:|")
    for task in curvbench.catalogue("tasks"):
        if task["truth"] != "exact" or task["name"].startswith("shapes/"):
            continue
        report = curvbench.verify(curvbench.load_task(task["name"]).path)
        assert report.ok, report
        cells = [f"`{task['name']}`", *(f"{x:.3g}" for x in report.scores.values())]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
