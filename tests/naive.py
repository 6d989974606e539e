"""The papers' building blocks, written out with no regard for speed. They share only weights with the models."""

import math

import torch
from torch.nn import functional


def assert_near(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def linear(layer, x):
    return x @ layer.weight.flatten(1).T + (0 if layer.bias is None else layer.bias)


def layer_norm(x, layer=None):
    normed = (x - x.mean(-1, keepdim=True)) / (x.var(-1, correction=0, keepdim=True) + 1e-5).sqrt()
    return normed if layer is None else normed * layer.weight + layer.bias


def batch_norm(layer, x):
    return (x - layer.running_mean) / (layer.running_var + layer.eps).sqrt() * layer.weight + layer.bias


def on_map(function, x):
    """Apply a function of (..., H, W, C) maps' transposes, as torch's convolutions and poolings are."""
    return function(x.movedim(-1, -3)).movedim(-3, -1)


def conv(layer, x, dilation=1):
    """A size-keeping convolution of an (H, W, C) map."""
    groups = x.shape[-1] // layer.weight.shape[1]
    return on_map(lambda x: functional.conv2d(x, layer.weight, layer.bias, 1, "same", dilation, groups), x)


def resize(x, size):
    return on_map(lambda x: functional.interpolate(x[None], tuple(size), mode="bilinear")[0], x)


def attention_maps(queries, keys, heads, allowed=None):
    """softmax(Q Kᵀ / √d) for each head."""
    maps = []
    for q, k in zip(queries.chunk(heads, -1), keys.chunk(heads, -1), strict=True):
        scores = q @ k.T / math.sqrt(q.shape[-1])
        maps.append((scores if allowed is None else scores.masked_fill(~allowed, -math.inf)).softmax(-1))
    return maps


def mix(maps, values):
    return torch.cat([shares @ v for shares, v in zip(maps, values.chunk(len(maps), -1), strict=True)], -1)


def attention(layer, queries, keys, values, heads):
    maps = attention_maps(linear(layer.query, queries), linear(layer.key, keys), heads)
    return linear(layer.out_proj, mix(maps, linear(layer.value, values)))


def calls_of(*modules):
    """A list for each module, which gets the (arguments, result) of each of its calls."""
    calls = [[] for _ in modules]
    for module, own in zip(modules, calls, strict=True):
        module.register_forward_hook(lambda _, arguments, result, own=own: own.append((arguments, result)))
    return calls
