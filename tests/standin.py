"""A stand-in for a GPU: the torch device "standin", which computes on the CPU and keeps count.

    from tests import standin

    with standin.counting() as count:
        torch.ones(3).to(standin.DEVICE).sum().item()
    assert count.totals == {"upload": 1, "download": 0, "wait": 1}

As on a GPU, its tensors mix with no CPU tensor but a number or an index, and NumPy cannot read
them. An import makes it torch's accelerator for good, so a test uses it in a process of its own.
"""

import traceback
from collections import Counter
from contextlib import contextmanager
from numbers import Number
from pathlib import Path

import torch
from torch import Tensor
from torch.utils import backend_registration
from torch.utils._pytree import tree_flatten, tree_unflatten

NAME, KINDS = "standin", ("upload", "download", "wait")
# The host waits for these, since it needs a value, or the size of their result.
WAITING = (
    "_local_scalar_dense equal nonzero masked_select bincount repeat_interleave _unique2 "
    "unique_dim unique_consecutive _coalesce _linalg_check_errors _linalg_eigh _linalg_svd"
)
INDEXING = "index", "_index_put_impl_"
# These only arrange memory, and the CPU's code does so for any device.
ARRANGING = (
    "set_ is_set_to _nnz sparse_dim dense_dim is_coalesced _coalesced_ "
    "_sparse_coo_tensor_with_dims _sparse_coo_tensor_with_dims_and_tensors"
)


class Runtime(backend_registration._DummyBackendModule):
    """`torch.standin`. Random numbers are the CPU's own."""

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


backend_registration._setup_privateuseone_for_python_backend(NAME, Runtime())
DEVICE, HOST, aten = torch.device(NAME, 0), torch.device("cpu"), torch.ops.aten


class Count(Counter):
    """How often each (kind, line of code) was met."""

    @property
    def totals(self):
        return {kind: sum(n for (k, _), n in self.items() if k == kind) for kind in KINDS}


_counts = []


@contextmanager
def counting():
    _counts.append(Count())
    try:
        yield _counts[-1]
    finally:
        _counts.pop()


def _note(kind):
    frames = ((Path(frame.f_code.co_filename), n) for frame, n in traceback.walk_stack(None))
    own = (f"{x.name}:{n}" for x, n in frames if "torch" not in x.parts and x.stem != NAME)
    place = next(own, "a backward pass")
    for count in _counts:
        count[kind, place] += 1


def _by_cpu_code(op, layout=""):
    keys = torch.DispatchKeySet(getattr(torch.DispatchKey, f"{layout}CPU"))
    return lambda *args, **kwargs: op.redispatch(keys, *args, **kwargs)


def _memory(storage, device):
    """The same bytes, said to lie on `device`. They last as long as either name for them."""
    if storage.device == device:
        return storage
    if device == HOST:
        return storage.owner
    alias = torch._C._construct_storage_from_data_pointer(
        storage.data_ptr(), device, storage.nbytes()
    )
    alias.owner = storage
    return alias


def _alias(x, device, shell=None):
    """A tensor on `device` that shares the memory of x."""
    if x.layout != torch.strided:
        told = {"dtype": x.dtype, "layout": x.layout, "device": device}
        if x.layout == torch.sparse_csr:
            parts = (_alias(y, device) for y in (x.crow_indices(), x.col_indices(), x.values()))
            return aten._sparse_compressed_tensor_unsafe(*parts, x.shape, **told)
        parts = (_alias(y, device) for y in (x._indices(), x._values()))
        made = aten._sparse_coo_tensor_unsafe(*parts, x.shape, **told)
        return made._coalesced_(x.is_coalesced())
    if shell is None:
        on_host = device == HOST
        shell = torch.empty(0, dtype=x.dtype) if on_host else _blank((0,), x.dtype)
    _attach(shell, _memory(x.untyped_storage(), device), x.storage_offset(), x.shape, x.stride())
    torch._C._set_conj(shell, x.is_conj())
    torch._C._set_neg(shell, x.is_neg())
    return shell


_blank = torch._C._acc.create_empty_tensor
_attach = _by_cpu_code(aten.set_.source_Storage_storage_offset)


def _inspect(op, args, kwargs, tensors):
    name = op._opname
    indices = [x for x in args[1] if x is not None] if name in INDEXING else []
    for x in (x for x in tensors if x.is_cpu):
        if any(x is index for index in indices):
            _note("upload")
        elif x.ndim:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {op}")
    is_masked = any(x.dtype == torch.bool and not x.is_cpu for x in indices)
    if is_masked or (name in WAITING.split() and "output_size" not in kwargs):
        _note("wait")


def _on_host(op):
    """The device's kernel for `op`."""
    wants_tensor = [isinstance(x.type, torch.TensorType) for x in op._schema.arguments]
    is_strict = not torch._C._should_allow_numbers_as_tensors(op._opname)

    def kernel(*args, **kwargs):
        args = [
            torch.tensor(x) if is_strict and wants and isinstance(x, Number) else x
            for x, wants in zip(args, wants_tensor, strict=False)
        ]
        leaves, tree = tree_flatten(
            (args, kwargs | ({"device": HOST} if "device" in kwargs else {}))
        )
        tensors = [x for x in leaves if isinstance(x, Tensor)]
        _inspect(op, args, kwargs, tensors)
        twins = {id(x): _alias(x, HOST) for x in tensors if not x.is_cpu}
        given = {id(twins[id(x)]): x for x in tensors if id(x) in twins}
        args, kwargs = tree_unflatten([twins.get(id(x), x) for x in leaves], tree)

        def back(y):
            x = given.get(id(y))
            if x is not None and (x.layout != torch.strided or _extent(x) == _extent(y)):
                return x
            return _alias(y, DEVICE, x)  # It is new, or an output that was resized.

        results, tree = tree_flatten(op(*args, **kwargs))
        return tree_unflatten([back(y) if isinstance(y, Tensor) else y for y in results], tree)

    return kernel


def _extent(x):
    return x.data_ptr(), x.shape, x.stride()


def _copy(target, source, non_blocking=False):
    if source.is_cpu != target.is_cpu:
        _note("upload" if source.is_cpu else "download")
    into, out_of = (x if x.is_cpu else _alias(x, HOST) for x in (target, source))
    into.copy_(out_of)
    return target


def _convolution_backward(grad, x, weight, *others):
    return _on_host(aten.convolution_backward.default)(grad, x, weight, weight.shape[:1], *others)


_kernels, _fallbacks = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
for layout in ("", "Sparse", "SparseCsr"):
    for full_name in torch._C._dispatch_get_registrations_for_dispatch_key(f"{layout}CPU"):
        space, _, name = full_name.partition("::")
        if space == "aten":
            name, _, overload = name.partition(".")
            op = getattr(getattr(aten, name), overload or "default")
            arranges = op.is_view or name in ARRANGING.split() or (layout and "empty" in name)
            kernel = _by_cpu_code(op, layout) if arranges else _on_host(op)
            _kernels.impl(op, kernel, f"{layout}PrivateUse1")
_kernels.impl("copy_", _copy, "PrivateUse1")
_kernels.impl("_linalg_check_errors", _on_host(aten._linalg_check_errors.default), "PrivateUse1")
_kernels.impl("convolution_overrideable", _on_host(aten.convolution.default), "PrivateUse1")
_kernels.impl("convolution_backward_overrideable", _convolution_backward, "PrivateUse1")
_fallbacks.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")  # It casts nothing.

# The device has no allocator, which torch would ask for in order to copy or to pickle a tensor.
_clone, _reduce = torch.UntypedStorage.clone, Tensor.__reduce_ex__
torch.UntypedStorage.clone = lambda x: (
    _memory(x.owner.clone(), DEVICE) if x.device == DEVICE else _clone(x)
)
Tensor.__reduce_ex__ = lambda x, protocol: (
    (Tensor.to, (x.detach().cpu(), DEVICE)) if x.device == DEVICE else _reduce(x, protocol)
)
