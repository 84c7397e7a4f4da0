"""Generation on two workers against one, and the memory of training on ten times the data."""

import tempfile

from processes import run_command

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        generate = f"generate --surface wrinkle --pde double-phase --overwrite --out {folder}/d"
        one, two = (
            run_command(f"{generate} --trajectories 15000 --workers {count}", **ONE_THREAD).seconds
            for count in (1, 2)
        )
        print(f"15,000 trajectories: {one:.1f} s, and {two:.1f} s on two workers: {one / two:.2f}×")
        train = f"evaluate --model resnet --model-arg width=8 --budget smoke --out {folder}/runs"
        large = run_command(f"{train} --data {folder}/d").megabytes
        run_command(f"{generate} --trajectories 1500")
        small = run_command(f"{train} --data {folder}/d").megabytes
    print(f"training on 1,500 and 15,000: {small:.0f} MB and {large:.0f} MB: {large / small:.2f}×")


if __name__ == "__main__":
    main()
