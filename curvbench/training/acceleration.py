"""A network as training calls it, with --precision and --compile. Scores use neither."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from weakref import WeakSet

import torch
from torch import Tensor, nn

from curvbench.core.entry_points import isolated
from curvbench.core.errors import CurvbenchError
from curvbench.layers.geometry import Geometry
from curvbench.training.options import Options

Call = Callable[[Tensor, Geometry], Tensor]


def accelerated(network: nn.Module, options: Options) -> Call:
    call: Call = Compiled(network) if options.compile else network
    return partial(_in_bfloat16, call) if options.precision == "bf16" else call


def _in_bfloat16(call: Call, x: Tensor, geometry: Geometry) -> Tensor:
    """It has the range of float32, so the loss needs no scaling."""
    with torch.autocast(x.device.type, torch.bfloat16):
        return call(x, geometry).to(x.dtype)


class Compiled:
    """One graph for all sizes. What a shape must derive is derived first, and not traced."""

    def __init__(self, network: nn.Module) -> None:
        self._network, self._compiled = network, torch.compile(network, dynamic=True)
        self._prepared = WeakSet[Geometry]()

    def __call__(self, x: Tensor, geometry: Geometry) -> Tensor:
        if geometry not in self._prepared:
            with isolated(), torch.no_grad():  # A resumed run meets each shape at another time.
                self._network.eval()
                self._network(x[:1], geometry)
                self._network.train()
            self._prepared.add(geometry)
        return self._compiled(x, geometry)


@contextmanager
def compiling() -> Iterator[None]:
    """Round all the training of one network with --compile."""
    from torch._dynamo.exc import TorchDynamoException
    from torch.fx.experimental import _config as shapes

    torch.compiler.reset()  # Past a few variants of one function, torch stops compiling it.
    with ExitStack() as stack:
        stack.enter_context(shapes.patch(use_duck_shape=False))  # type: ignore[attr-defined]
        if torch.get_num_threads() > 1 and not torch.are_deterministic_algorithms_enabled():
            torch.use_deterministic_algorithms(True)  # Compiled threads would add in any order.
            stack.callback(torch.use_deterministic_algorithms, False)
        try:
            yield
        except CurvbenchError as error:
            if not isinstance(cause := error.__cause__, TorchDynamoException):
                raise
            raise CurvbenchError(
                f"--compile failed: {str(cause).strip().splitlines()[0]}. It needs a C++ compiler "
                "such as g++, on the PATH or named by CXX, and Triton on a GPU. Install what is "
                "missing, or leave out --compile."
            ) from cause
