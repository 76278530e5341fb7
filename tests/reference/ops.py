"""Writes ops.safetensors: PyTorch's results and gradients for each case of tests/ops/cases.hpp.

    python tests/reference/ops.py build/tests/test_ops

The test program supplies the operands. A case is looked up in the tables below, by its whole name and then
by its first word, and otherwise is the function of that name in torch.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from ops_neural import NEURAL
from reference_file import start
from safetensors.torch import load_file, save_file
from torch import Tensor, linalg
from torch.nn import functional

Case = Callable[..., Tensor | Sequence[Tensor]]

POINTWISE: dict[str, Case] = {
    "multiply broadcast": lambda a, b, c: (a * b, c * b),
    "chain": torch.mul,
    "arithmetic": lambda x: (2.5 - x, 3 / x, x * 0.1 + 1),
    "multiply_add": lambda a, b, c: a * b + c,
    "decay_add": lambda decay, state, weight, x: decay * state + weight * x,
    "decay_add_square": lambda decay, state, weight, x: decay * state + weight * x * x,
    "add_over_root": lambda x, scale, a, b, epsilon: x + scale * a / (b.sqrt() + epsilon),
    "one_minus_square": lambda x: 1 - x * x,
    "normal_cdf": torch.special.ndtr,
    "pow with numbers": lambda x: (x**2, (-x) ** 3, x**-0.5, 2.5**x),
    "floor_divide": lambda a, b: (a.div(b, rounding_mode="floor"), a.div(-b, rounding_mode="floor")),
    "remainder": lambda a, b: (a % b, a % -b),
    "compare": lambda a, b: (a < b, a <= b, a > b, a >= b),
    "equal": lambda a, b: (a.round() == b.round(), a.round() != b.round()),
    "logic": lambda a, b: (a & b, a | b, a ^ b, ~a),
    "classify": lambda x: (x.log().isnan(), (1 / x.round()).isinf(), x.log().isfinite()),
    "where with numbers": lambda c, x: (torch.where(c, x, 0.5), torch.where(c, 3, x)),
    "astype": lambda x: (x.double(), x.float(), x.long()),
    "certain draws": lambda keep, i: (keep, i),
    "huber": lambda x: functional.huber_loss(x, x.new_zeros(()).expand_as(x), reduction="none", delta=0.7),
    "softplus": functional.softplus,
    "log_sigmoid": functional.logsigmoid,
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "leaky_relu": lambda x: (functional.leaky_relu(x), functional.leaky_relu(x, 0.3)),
    "elu": lambda x: (functional.elu(x), functional.elu(x, 0.7)),
}


def product(x: Tensor, dim: tuple[int, ...], keepdim: bool) -> Tensor:
    for axis in dim:
        x = x.prod(axis, keepdim=True)
    return x if keepdim else x.squeeze(dim)


def reduction_cases(name: str, f: Callable[..., Tensor]) -> dict[str, Case]:
    def along(x: Tensor, *axes: int, keepdim: bool = False) -> Tensor:
        return f(x, dim=axes, keepdim=keepdim)

    return {
        name: lambda x: (along(x, 0, 1, 2), along(x, 2)),
        f"{name} outer": lambda x: (along(x, 0), along(x, 1, keepdim=True), along(x, 2, 0)),
    }


AXES: dict[str, Case] = {
    "argmax": lambda x: (x.argmax(), x.argmax(0), x.argmax(1, True), x.argmax(-1)),
    "argmin": lambda x: (x.argmin(), x.argmin(0), x.argmin(1, True), x.argmin(-1)),
    "argmax of ties": lambda x: (x.round().argmax(1), x.round().argmin(-1)),
    "any": lambda x: (x.any(), (~x).any(0), (~x).any((0, 2), True)),
    "all": lambda x: (x.all(), x.all(0), x.all((0, 2), True)),
    "cumulative_sum": lambda x: (x.cumsum(-1), x.cumsum(1)),
    "softmax": lambda x: (x.softmax(-1), x.softmax(0), x.softmax(1)),
    "log_softmax": lambda x: (x.log_softmax(-1), x.log_softmax(1)),
    "sort": lambda x: (x.sort(stable=True)[0], x.sort(stable=True, dim=1, descending=True)[0]),
    "argsort": lambda x: (
        x.round().argsort(stable=True),
        x.round().argsort(stable=True, dim=1, descending=True),
    ),
    "topk": lambda x: x.topk(x.shape[2] // 2),
    "topk smallest": lambda x: x.topk(2, 1, largest=False),
    **reduction_cases("sum", torch.sum),
    **reduction_cases("mean", torch.mean),
    **reduction_cases("max", torch.amax),
    **reduction_cases("min", torch.amin),
    **reduction_cases("var", partial(torch.var, correction=0)),
    **reduction_cases("stddev", partial(torch.std, correction=0)),
    **reduction_cases("vector_norm", linalg.vector_norm),
    **reduction_cases("logsumexp", torch.logsumexp),
    **reduction_cases("prod", product),
}


def assigned(x: Tensor, place: tuple[slice, ...], values: Tensor) -> Tensor:
    result = x.clone()
    result[(slice(None), *place)] = values
    return result


def scatter_add(x: Tensor, indices: Tensor, values: Tensor, axis: int) -> Tensor:
    shape = list(x.shape)
    shape[axis] = indices.shape[axis]
    return x.scatter_add(axis, (indices % x.shape[axis]).expand(shape), values.expand(shape))


# A case that needs a size which its operands do not show takes the keyword `extents`.
SHAPING: dict[str, Case] = {
    "reshape": lambda x: (x.reshape(x.shape[2], x.shape[0] * x.shape[1]), x.flatten(1), x.flatten()),
    "squeeze": lambda x: (x.squeeze(), x.squeeze((0, -2)), x.unsqueeze(-2)),
    "permute_dims": lambda x: (x.permute(2, 0, 1), x.mT, x.movedim(0, -1)),
    "broadcast_to": lambda x, *, extents: x.expand(extents),
    "select": lambda x: (x[-1], x[:, :, 0]),
    "slice": lambda x: (x[..., 1:-1], x[:, -2:], x[..., 1::3]),
    "slice backwards": lambda x: (x.flip(2)[..., ::2], x.flip(0, 1, 2), x.flip(1)),
    "with_slice": lambda x, v: assigned(x, (slice(None), slice(1, None, 2)), v),
    "with_slice of a number": lambda x, v: assigned(x, (slice(0, 1),), v),
    "split": lambda x: x.tensor_split(2, 1),
    "split_sizes": lambda x: x.split([x.shape[2] - 1, 0, 1], -1),
    "unstack": lambda x: x.unbind(1),
    "concat": lambda a, b: torch.cat([a, b, a], 1),
    "concat many": lambda a, b: torch.cat([b if i % 3 else a for i in range(50)], -1),
    "stack": lambda a, b: (torch.stack([a, b]), torch.stack([b, a], -1)),
    "pad": lambda x: (functional.pad(x, (1, 3, 2, 0)), functional.pad(x, (0, 0, 0, 0, 0, 1), value=1)),
    "roll": lambda x: (x.roll(7), x.roll(-1, 1), x.roll(2 * x.shape[2] + 2, -1)),
    "tile": lambda x, *, extents: (x.tile((2,)), x.tile((extents[0], 2, 1))),
    "tril": lambda x: (x.tril(), x.tril(2), x.tril(-1)),
    "triu": lambda x: (x.triu(), x.triu(2), x.triu(-1000)),
    "diagonal": lambda x: [x.diagonal(offset, -2, -1) for offset in (0, 3, -1, 1000)],
    "take rows": lambda x, i: x[i],
    "take columns": lambda x, i: x[..., i],
    "take one": lambda x, i: x[:, i],
    "take_along_axis": lambda x, i: x.take_along_dim(i % x.shape[2], 2),
    "take_along_axis broadcast": lambda x, i: x.take_along_dim(i, 1),
    "scatter_add": partial(scatter_add, axis=1),
    "scatter_add broadcast": partial(scatter_add, axis=2),
    "one_hot": lambda i, *, extents: functional.one_hot(i, extents[2] + 1).double(),
}


def dominant(x: Tensor, shift: int = 0) -> Tensor:
    return x + 2 * x.shape[-1] * torch.eye(x.shape[-1]).roll(shift, 0)


def eigenpairs(x: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = linalg.eigh((x + x.mT) / 16 + torch.arange(x.shape[-1]).diag())
    return values, vectors * vectors.diagonal(0, -2, -1).unsqueeze(-2)


LINALG: dict[str, Case] = {
    "matmul vectors": lambda u, x, v: (u @ x, x @ v, v @ v),
    "linear": functional.linear,
    "solve": lambda a, b: linalg.solve(dominant(a, 1), b),
    "solve_triangular": lambda a, b: linalg.solve_triangular(dominant(a), b, upper=False),
    "solve_triangular upper": lambda a, b: linalg.solve_triangular(dominant(a), b, upper=True),
    "inv": lambda a: linalg.inv(dominant(a, 1)),
    "cholesky": lambda a: linalg.cholesky(dominant((a + a.mT) / 2)),
    "slogdet": lambda a: linalg.slogdet(dominant(a, 1)),
    "eigh": eigenpairs,
}


def find_case(name: str, extents: list[int]) -> Case:
    table = POINTWISE | AXES | SHAPING | LINALG | NEURAL
    word, _, rest = name.partition(" ")
    if word == "einsum":
        return partial(torch.einsum, rest)
    case = table.get(name) or table.get(word) or getattr(torch, word)
    takes_extents = hasattr(case, "__code__") and "extents" in case.__code__.co_varnames
    return partial(case, extents=extents) if takes_extents else case


def scattered(like: Tensor, seed: int) -> Tensor:
    """The numbers of `scattered` in tests/ops/cases.cpp."""
    bits = 0xFFFFFF
    h = (torch.arange(like.numel()) + 1009 * seed + 1) * 0x3779B1 & bits
    h = (h ^ h >> 12) * 0xEBCA6B & bits
    return (((h ^ h >> 11) + 0.5) / (bits + 1)).reshape(like.shape)


def with_gradients(case: Case, operands: list[Tensor]) -> list[Tensor]:
    """The results, and then the gradient by each floating operand."""
    reals = [x.requires_grad_() for x in operands if x.is_floating_point()]
    given = case(*operands)
    results = [given] if isinstance(given, Tensor) else list(given)
    outputs = [y for y in results if y.is_floating_point()]
    if not reals or not outputs:
        return results
    total = torch.zeros((), requires_grad=True)
    for k, y in enumerate(outputs):
        total = total + (y * (scattered(y, 100 + k) - 0.25)).sum()
    return [*results, *torch.autograd.grad(total, reals, materialize_grads=True)]


def record(x: Tensor) -> Tensor:
    """What `matches_record` in tests/ops/table_against_pytorch.cpp reads."""
    kind = 3 if x.is_floating_point() else [torch.bool, torch.uint8, torch.int64].index(x.dtype)
    weighted = (x.detach() * (0.5 + scattered(x, 200))).flatten()
    sketch = [weighted[first::13].sum().item() for first in range(min(x.numel(), 13))]
    return torch.tensor([kind, x.ndim, *x.shape, *sketch], dtype=torch.float64)


def read_operands(program: str) -> dict[str, list[Tensor]]:
    """The operands of each "name/[a, b, c]"."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/operands.safetensors"
        subprocess.run(
            [program, "[.operands]"], env=os.environ | {"GRADTAPE_OPERANDS_FILE": path}, check=True
        )
        tensors = load_file(path)
    operands: dict[str, list[Tensor]] = {}
    for name in sorted(tensors):
        operands.setdefault(name.rpartition("/")[0], []).append(tensors[name].clone())
    return operands


def main() -> None:
    start()
    records: dict[str, Tensor] = {}
    for key, operands in read_operands(sys.argv[1]).items():
        name, _, sizes = key.rpartition("/")
        extents = [int(size) for size in sizes.strip("[]").split(",")]
        try:
            records[key] = torch.cat([record(x) for x in with_gradients(find_case(name, extents), operands)])
        except (RuntimeError, IndexError, ValueError):
            if min(extents) > 1:
                raise
            records[key] = torch.zeros(0)  # PyTorch refuses these sizes
    path = Path(__file__).with_name("ops.safetensors")
    save_file(records, path, metadata={"torch": str(torch.__version__)})
    print(f"{path.name}: {len(records)} records, {path.stat().st_size} bytes")


if __name__ == "__main__":
    main()
