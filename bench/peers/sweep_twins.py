"""Python's side of the sweep's subjects. Those of the op table come from tests/reference/ops.py."""

import gzip
import math
import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy
import ops
import torch
from ops import Case
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional as F


def recurrence(x: Tensor, *weights: Tensor) -> tuple[Tensor, ...]:
    hidden = weights[1].shape[1]
    state = x.new_zeros(1, x.shape[0], hidden)
    if weights[1].shape[0] == 3 * hidden:
        return torch.gru(x, state, weights, False, 1, 0.0, True, False, True)
    return torch.lstm(x, (state, state), weights, False, 1, 0.0, True, False, True)


def batch_norm(x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
    return F.batch_norm(x, None, None, weight, bias, training=True, eps=0.01)


def batch_norm_max_pool(*operands: Tensor, **window: Any) -> Tensor:
    return F.max_pool2d(batch_norm(*operands), **window)


def scatter_add(x: Tensor, indices: Tensor, values: Tensor, axis: int) -> Tensor:
    shape = (*x.shape[:axis], indices.shape[axis], *x.shape[axis + 1 :])
    return x.scatter_add(axis, indices.expand(shape), values.expand(shape))


# The table's twins are written to be plainly right. Where PyTorch has a quicker way, it is here.
QUICKER: dict[str, Case] = {
    "multiply_add": lambda a, b, c: torch.addcmul(c, a, b),
    "lstm": recurrence,
    "gru": recurrence,
    "attention causal": partial(F.scaled_dot_product_attention, is_causal=True),
    "batch_norm": batch_norm,
    "batch_norm of rows": batch_norm,
    "batch_norm of images": batch_norm,
    "batch_norm_max_pool2d": partial(batch_norm_max_pool, kernel_size=2, ceil_mode=True),
    "batch_norm_max_pool2d overlapping": partial(
        batch_norm_max_pool, kernel_size=3, stride=(2, 1), padding=1
    ),
    "take rows": lambda x, i: F.embedding(i, x),
    "take columns": lambda x, i: x.index_select(-1, i),
    "take_along_axis": lambda x, i: x.gather(2, i),
    "scatter_add": partial(scatter_add, axis=1),
    "scatter_add broadcast": partial(scatter_add, axis=2),
}
# These take no negative index, so theirs are wrapped before the timing: by the size of this axis.
WRAPPED_AXES = {"take rows": 0, "take_along_axis": 2, "scatter_add": 1}


@cache
def running_statistics(channels: int, dtype: torch.dtype, training: bool) -> tuple[Tensor, Tensor]:
    return torch.zeros(channels, dtype=dtype), torch.ones(channels, dtype=dtype)


def batch_norm_layer(x: Tensor, weight: Tensor, bias: Tensor, *, training: bool) -> Tensor:
    return F.batch_norm(x, *running_statistics(len(weight), x.dtype, training), weight, bias, training)


def self_attention(x: Tensor, *w: Tensor) -> Tensor:
    query, key, value = F.linear(x, w[0], w[1]).unflatten(2, (3, 4, -1)).permute(2, 0, 3, 1, 4).unbind()
    return F.linear(F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2), w[2], w[3])


def transformer_block(x: Tensor, *w: Tensor) -> Tensor:
    x = F.layer_norm(x + self_attention(x, *w[:4]), x.shape[-1:], *w[8:10])
    return F.layer_norm(x + F.linear(F.linear(x, *w[4:6]).relu_(), *w[6:8]), x.shape[-1:], *w[10:])


def lstm_both_ways(x: Tensor, *weights: Tensor) -> Tensor:
    state = x.new_zeros(4, x.shape[0], weights[1].shape[1])
    return torch.lstm(x, (state, state), weights, True, 2, 0.0, True, True, True)[0]


LAYERS: dict[str, Case] = {
    "Embedding": F.embedding,
    "Dropout": partial(F.dropout, p=0.1),
    "BatchNorm": partial(batch_norm_layer, training=True),
    "BatchNorm evaluating": partial(batch_norm_layer, training=False),
    "GroupNorm": lambda x, w, b: F.group_norm(x, 2, w, b),
    "RMSNorm": lambda x, w: F.rms_norm(x, w.shape, w),
    "Conv1d": partial(F.conv1d, padding=1),
    "MaxPool1d": partial(F.max_pool1d, kernel_size=2),
    "AvgPool1d": partial(F.avg_pool1d, kernel_size=2),
    "MultiheadAttention": self_attention,
    "TransformerBlock": transformer_block,
    "LSTM both ways": lstm_both_ways,
    "MSE": F.mse_loss,
    "L1": F.l1_loss,
    "Huber": F.huber_loss,
    "BinaryCrossEntropy": F.binary_cross_entropy,
    "SigmoidCrossEntropy": F.binary_cross_entropy_with_logits,
    "CrossEntropy": lambda p, labels: -p.gather(1, labels.unsqueeze(1)).log().mean(),
    "SoftmaxCrossEntropy": F.cross_entropy,
    "SoftmaxCrossEntropy smoothed": partial(F.cross_entropy, label_smoothing=0.1),
    "SoftmaxCrossEntropy of probabilities": F.cross_entropy,
    "KLDivergence": partial(F.kl_div, reduction="batchmean"),
}


def creations(shape: list[int]) -> dict[str, Case]:
    """In the default dtype."""
    count = math.prod(shape)
    return {
        "full": lambda: torch.full(shape, 1.5),
        "arange": lambda: torch.arange(float(count)),
        "linspace": lambda: torch.linspace(0, 1, count),
        "eye": lambda: torch.eye(shape[0] * shape[1], shape[2]),
        "rand": lambda: torch.rand(shape),
        "randn": lambda: torch.randn(shape),
        "randint": lambda: torch.randint(100, shape),
        "permutation": lambda: torch.randperm(count),
        "bernoulli": torch.bernoulli,
        "categorical": lambda x: torch.multinomial(x.flatten(0, 1).softmax(-1), 1),
        "one_hot": lambda i: torch.zeros(*i.shape, shape[2] + 1).scatter_(2, i.unsqueeze(2), 1),
    }


def save_safely(path: Path, write: Callable[[str], object]) -> list[Tensor]:
    """As gradtape saves: beside the target, synced, and then renamed."""
    temporary = f"{path}.npy"  # which NumPy would otherwise add
    write(temporary)
    for name in (temporary, path.parent):
        descriptor = os.open(name, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)
        if name == temporary:
            os.replace(temporary, path)
    return []


def load_idx(path: Path) -> Tensor:
    content = gzip.decompress(path.read_bytes())
    return torch.tensor(numpy.frombuffer(content, numpy.uint8, offset=4 + 4 * content[3]).max())


def files(path: Path) -> dict[str, Case]:
    def save_rows(x: Tensor) -> list[Tensor]:
        rows = {f"{i:04}": row.contiguous() for i, row in enumerate(x if x.stride(0) else x.contiguous())}
        return save_safely(path, partial(save_file, rows))

    return {
        "save": save_rows,
        "save_npy": lambda x: save_safely(path, partial(numpy.save, arr=x.contiguous().numpy())),
        "load": lambda x: [row.amax() for row in load_file(path).values()],
        "load_npy": lambda x: torch.from_numpy(numpy.load(path)).amax(),
        "load_idx": lambda x: load_idx(path),
        "load_csv": lambda x: torch.from_numpy(
            numpy.loadtxt(path, x[:0].numpy().dtype, delimiter=",", skiprows=1)
        ).amax(),
    }


def find_twin(name: str, extents: list[int], path: Path) -> Case:
    """`path` is the file of a reader or a writer."""
    return (QUICKER | LAYERS | creations(extents) | files(path)).get(name) or ops.find_case(name, extents)
