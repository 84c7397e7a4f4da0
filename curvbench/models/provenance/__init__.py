"""What makes a user's model the same model: its source, what it reads, and its arguments.

A digest is "CODE-INPUTS". CODE is of the source files alone. INPUTS is of what the source takes
from outside before a run starts, and `opened.py` adds the files that it opens during one.
"""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from curvbench.core.entry_points import on_the_way_out
from curvbench.core.fingerprints import fingerprint
from curvbench.core.resources import OF_A_WORKER
from curvbench.models.provenance.opened import digest_of, holds_data, named_files
from curvbench.models.provenance.sources import sources_of
from curvbench.models.provenance.values import Values

FRAMEWORKS = re.compile(
    r"(torch|jax|jaxlib|flax|equinox|keras|tensorflow|onnxruntime|paddle|mlx|sklearn|xgboost"
    r"|lightgbm|curvbench\.inference)(\.|$)"
)


class Provenance(NamedTuple):
    digest: str
    holds_data: bool  # such as weights, as opposed to code and settings alone


# A run may change its model's counters and caches. By their digest after it, what they were before.
_before_runs: dict[str, Provenance] = {}


class Imported(NamedTuple):
    """A file that curvbench ran itself, so that nothing else can have set its values."""

    module: str
    opened: Mapping[Path, str]


def provenance_of(cls: Any, given: Sequence[Any] = (), file: Imported | None = None) -> Provenance:
    """Of a class or a function, with the arguments that JSON cannot hold."""
    values = Values(cls, given, is_from_file=file is not None)
    modules = {cls.__module__, *values.modules, *([file.module] if file else [])}
    sources = sources_of(modules)
    version = getattr(sys.modules.get(cls.__module__.partition(".")[0]), "__version__", "")
    code = fingerprint([sorted(source.digest for source in sources), str(version)])

    texts = values.names.union(*(source.texts for source in sources))
    files = {x: digest_of(x) for x in named_files(texts, [x.folder for x in sources])}
    files |= file.opened if file else {}
    is_read = bool(texts & {"environ", "getenv"})
    environment = {x: os.environ[x] for x in texts - OF_A_WORKER if is_read and x in os.environ}
    in_memory = _before_runs.get(values.digest + code, Provenance(values.digest, values.holds_data))
    if not file:
        on_the_way_out(lambda: _before_runs.update({Values(cls, given).digest + code: in_memory}))
    inputs = fingerprint([in_memory.digest, environment, sorted(map(str, files.values()))])
    return Provenance(f"{code}-{inputs[:8]}", in_memory.holds_data or any(map(holds_data, files)))


def uses_a_framework(model: object) -> bool:
    """Whether its code or state reaches one, whose weights may have come by any road."""
    values = Values(type(model), [model])
    return any(map(FRAMEWORKS.match, values.names | values.libraries))


def is_other_code(stored: str, now: str) -> bool:
    """Earlier releases' digests cannot tell, so only scoring such a run again will."""
    return "-" in stored and stored.partition("-")[0] != now.partition("-")[0]
