import pytest


def slow_except(quick, cases):
    """All the `cases` as parameters, of which `make test` runs only those in `quick`."""
    assert all(case in cases for case in quick)
    return [pytest.param(case, marks=[] if case in quick else pytest.mark.slow) for case in cases]
