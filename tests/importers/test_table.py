"""--table and --only, on a folder that is laid out like DrivAerML."""

import pytest

from curvbench import CurvbenchError, Dataset
from tests.importers.writers import plate

RUNS = {1: 0.25, 2: 1.125, 10: -3e-4}
CSV = "Run,Length,cd\n1,0.25,7\n2,1.125,8\n10,-3e-4,9\n"


@pytest.fixture
def with_table(folder, imported):
    for run in RUNS:
        (folder / f"run_{run}").mkdir()
        for name in f"boundary_{run}.vtu", "slice_500.vtu":
            plate(gain=run).save(folder / f"run_{run}" / name)

    def run(text, **options):
        (folder / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        options = {"only": "boundary_*.vtu", "inputs": "Length"} | options
        return imported("c,cd", table=folder / "a.csv", **options)

    return run


def test_one_command_imports_the_folder(with_table, folder, cli):
    (folder / "geo.csv").write_text("Run ,  Length\n10, -3e-4\n4, 5\n2, 1.125\n1, 0.25\n")
    (folder / "force.csv").write_text("run,cd\n1,7\n2,8\n10,9\n")
    tables = ["--table", str(folder / "geo.csv"), "--table", str(folder / "force.csv")]
    command = ["import", "meshes", str(folder), "--only", "boundary_*", *tables]
    assert "Length  number  number  3 of 3" in cli(*command).out
    done = cli(*command, "--inputs", "Length", "--targets", "c,cd", "--out", "out.zarr")
    assert "no sample: Run 4" in done.err
    samples = map(Dataset("out.zarr").trajectory, range(3))
    found = [(x["c"][0].item() / 5.5, x["Length"].item(), x["cd"].item()) for x in samples]
    assert found == [(1, 0.25, 7), (2, 1.125, 8), (10, -3e-4, 9)]


def test_every_way_to_save_it_gives_the_same_dataset(with_table):
    header, *rows = CSV.splitlines()
    expected = with_table(CSV).header.fingerprint
    for text in [
        CSV.replace(",", ";"),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CSV.encode("utf-8-sig"),
        CSV.replace(",", "  , "),
        CSV.upper(),
        CSV.lower(),
        "\n".join([header, *rows[::-1]]),
        "Forces, by run\n\n" + CSV.replace("\n", ",,\n") + ",,\n",
        "# " + CSV.replace("\n1,", "\n1.0e+00,"),
        ",Run,Length,cd\n" + "\n".join(f"{k},{row}" for k, row in enumerate(rows)),
        "cd,Length,Name\n7,.25,RUN_01\n8,1.125,run_02\n9,-3D-4,Run_10\n",
        "cd,Length,mesh\n7,.25,boundary_1.vtu\n8,1.125,run_2\\boundary_2\n9,-3e-4,boundary_10\n",
    ]:
        assert with_table(text).header.fingerprint == expected, text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CSV.replace("2,1.125,8\n", ""), "no row for run_2/boundary_2.vtu, which is Run 2"),
        (CSV + "02,1.125,8\n", "2 rows for Run 2, which is run_2/boundary_2.vtu"),
        (CSV.replace("1.125", ""), r"run_2/boundary_2.vtu.*'' for Length"),
        (CSV.replace("1.125", '"1,125"'), "may be in thousands"),
        (CSV.replace("1.125", "1,125"), "line 3 has 4 columns"),
        (CSV.replace("Run", "angle"), "None of its columns"),
        (CSV.replace("cd", "c"), "'c'.*another value"),
        (CSV.partition("\n")[2], "header"),
    ],
)
def test_refusals_name_the_run(text, cause, with_table):
    with pytest.raises(CurvbenchError, match=cause):
        with_table(text)


def test_two_files_of_one_run_are_refused(with_table):
    with pytest.raises(CurvbenchError, match=r"run_1/boundary_1.vtu and run_1/slice_500.*--only"):
        with_table(CSV, only=())


def test_a_column_may_give_the_splits(with_table):
    text = "run,Length,cd,Split\n1,1,7,Test\n2,2,8,training\n10,3,9,val\n"
    assert with_table(text).split.tolist() == [2, 0, 1]
