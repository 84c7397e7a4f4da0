"""Turns an exception in a model's own code into a message for its author."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from curvbench.core.errors import CurvbenchError


@contextmanager
def user_errors(what: str) -> Iterator[None]:
    """Report an exception in a model's code as one message, with the line that raised it."""
    try:
        yield
    except CurvbenchError:
        raise
    except (Exception, SystemExit) as error:
        place = raised_at(error)
        raise CurvbenchError(f"{what} failed{place}: {type(error).__name__}: {error}") from error


def raised_at(error: BaseException) -> str:
    """The last line on its way that is the model's own, if there is one."""
    harness = str(Path(__file__).parents[1])
    own = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(("<", harness, sys.prefix, sys.base_prefix))
    ]
    return f" at {own[-1].filename}, line {own[-1].lineno}" if own else ""
