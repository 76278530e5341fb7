"""PyTorch's side of tests/ops/cases_neural.cpp, for ops.py."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    losses = functional.cross_entropy(
        logits.flatten(0, 1), labels.flatten(), ignore_index=-1, reduction="none"
    )
    return losses.reshape(labels.shape)


def batch_norm(x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None) -> Sequence[Tensor]:
    output = functional.batch_norm(x, None, None, weight, bias, training=True, eps=0.01)
    variance, mean = torch.var_mean(x.detach(), [0, *range(2, x.ndim)], correction=0)
    return output, mean, variance


def batch_norm_max_pool(*operands: Tensor, pool: Callable[[Tensor], Tensor]) -> Sequence[Tensor]:
    output, *statistics = batch_norm(*operands)
    return pool(output), *statistics


def attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None, *, causal: bool
) -> Tensor:
    if causal:  # PyTorch's own causal mask lines up the first query and key, and ours the last
        queries, keys = query.shape[2], key.shape[2]
        earlier = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
        mask = earlier if mask is None else earlier & mask
    return functional.scaled_dot_product_attention(query, key, value, mask)


def recurrence(x: Tensor, *rest: Tensor, reverse: bool = False) -> Sequence[Tensor]:
    """Steps one of PyTorch's cells. `rest` is two weights, and perhaps two biases, lengths and a state."""
    batch, time, hidden = x.shape[0], x.shape[1], rest[1].shape[1]
    is_lstm = rest[1].shape[0] == 4 * hidden
    lengths = rest[4] if len(rest) > 4 else torch.full((batch,), time)
    state = list(rest[5:]) or [torch.zeros(batch, hidden)] * (2 if is_lstm else 1)
    outputs = {}
    for t in reversed(range(time)) if reverse else range(time):
        if is_lstm:
            after = list(torch.lstm_cell(x[:, t], state, *rest[:4]))
        else:
            after = [torch.gru_cell(x[:, t], state[0], *rest[:4])]
        is_live = (t < lengths).unsqueeze(1)
        outputs[t] = torch.where(is_live, after[0], 0)
        state = [torch.where(is_live, new, old) for new, old in zip(after, state, strict=True)]
    return torch.stack([outputs[t] for t in range(time)], 1), *state


def embedded_recurrence(table: Tensor, indices: Tensor, *weights: Tensor) -> Tensor:
    return recurrence(table[indices], *weights)[0]


def pooling_cases(
    name: str, pool: Callable[..., Tensor]
) -> dict[str, Callable[..., Tensor | Sequence[Tensor]]]:
    return {
        name: lambda x: (pool(x, 2), pool(x, (1, 3))),
        f"{name} overlapping": lambda x: pool(x, 3, (2, 1), 1),
        f"{name} overhanging": lambda x: pool(x, (3, 2), (3, 2), (1, 0), ceil_mode=True),
    }


NEURAL: dict[str, Callable[..., Tensor | Sequence[Tensor]]] = {
    "softmax_cross_entropy": cross_entropy,
    "layer_norm": lambda x, w, b: functional.layer_norm(x, x.shape[-1:], w, b),
    "group_norm": lambda x, w, b: functional.group_norm(x, 2, w, b, 0.01),
    "layer_norm bare": lambda x: functional.layer_norm(x, x.shape[-1:], eps=0.1),
    "batch_norm": batch_norm,
    "conv2d": partial(functional.conv2d, padding=1),
    "conv2d of one channel": partial(functional.conv2d, padding=(0, 2)),
    "conv2d of three channels": partial(functional.conv2d, stride=2),
    "conv2d pointwise": functional.conv2d,
    "conv2d skipping": partial(functional.conv2d, stride=(3, 2), padding=2),
    "conv2d dilated": partial(functional.conv2d, stride=(1, 2), padding=(3, 1), dilation=(3, 2)),
    "conv2d grouped": partial(functional.conv2d, padding=1, groups=2),
    "conv2d depthwise": lambda x, w, b: functional.conv2d(x, w, b, (1, 2), 1, groups=x.shape[1]),
    "conv2d depthwise doubling": lambda x, w, b: functional.conv2d(x, w, b, groups=x.shape[1]),
    "conv2d without bias": functional.conv2d,
    "conv_transpose2d": partial(functional.conv_transpose2d, stride=2, padding=1, output_padding=(1, 0)),
    "conv_transpose2d grouped": partial(
        functional.conv_transpose2d,
        stride=(1, 3),
        padding=(0, 2),
        dilation=2,
        groups=2,
        output_padding=(0, 2),
    ),
    **pooling_cases("max_pool2d", functional.max_pool2d),
    "batch_norm_max_pool2d": partial(
        batch_norm_max_pool, pool=lambda x: functional.max_pool2d(x, 2, ceil_mode=True)
    ),
    "batch_norm_max_pool2d overlapping": partial(
        batch_norm_max_pool, pool=lambda x: functional.max_pool2d(x, 3, (2, 1), 1)
    ),
    **pooling_cases("avg_pool2d", functional.avg_pool2d),
    "adaptive_avg_pool2d": lambda x: [functional.adaptive_avg_pool2d(x, size) for size in (1, (3, 7))],
    "attention": partial(attention, causal=False),
    "attention causal": partial(attention, causal=True),
    "attention causal with a cache": partial(attention, causal=True),
    "attention causal with few keys": partial(attention, causal=True),
    "attention causal and masked": partial(attention, causal=True),
    "lstm of a short embedding": embedded_recurrence,
    "gru of a short embedding": embedded_recurrence,
    "gru of a long embedding": embedded_recurrence,
    "lstm": recurrence,
    "lstm reversed": partial(recurrence, reverse=True),
    "gru": recurrence,
    "gru reversed": partial(recurrence, reverse=True),
}
