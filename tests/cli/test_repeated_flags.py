import pytest
from typer.main import get_command

from curvbench.cli.main import app

COMMANDS = get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_no_flag_drops_a_value(cli, name):
    for option in COMMANDS[name].params:
        if (flag := option.opts[0]).startswith("--") and not (option.is_flag or option.multiple):
            outcome = cli(name, flag, "1", f"{flag}=2")
            assert outcome.code == 1
            assert f"{flag} takes one value here, but is given 1 and 2" in outcome.err


def test_the_same_value_twice_is_one(cli, small):
    flags = ["--model", "persistence", "--data", small().path, "--json"]
    assert cli("evaluate", *flags, *flags).code == 0
