"""Models and draws that were saved in an earlier format, brought up to the present one."""

import numpy as np

from zoo.models import GP, Array, Draws, HasFamily, KernelRidge, Method, NeuralNet

_COORDINATES = ("eta", "level", "z", "f_z")
_COORDINATE_ENDINGS = ("_squared", "_scaled", "_excess")


def as_gaussian(method: Method) -> Method:
    """Version 1 had no families: a method that would now choose one by the target, such as 0s and 1s, was Gaussian."""
    if not isinstance(method, HasFamily) or method.family is not None:
        return method
    if isinstance(method, NeuralNet):  # the noise that was its default whatever the target
        method = method.replaced(noise=method.noise or "varying-student")
    return method.replaced(family="gaussian")


def from_version_1(method: Method, draws: Draws) -> Draws:
    """Version 1 held a sampler's coordinates beside the variables, and the net's weights in units of their sds."""
    if not type(method).in_zoo:
        return draws
    if isinstance(method, NeuralNet):
        draws = _net_weights(method, draws)
    return {name: x for name, x in draws.items() if name not in _COORDINATES and not name.endswith(_COORDINATE_ENDINGS)}


def _net_weights(net: NeuralNet, draws: Draws) -> Draws:
    """Arrays are chain × draw × … The last column of each layer's z held its biases."""
    draws = dict(draws)
    for k, fan_in in enumerate(net.widths[:-1]):
        z, scale = draws.pop(f"z{k}"), draws["layer_scale"][..., [k - 1]] if k else draws["relevance"]
        draws[f"weights{k}"] = z[..., :-1] * scale[..., None, :] / np.sqrt(fan_in)
        draws[f"biases{k}"] = z[..., -1] * draws["bias_scale"][..., [k]]
    for part, own_scale in ("output", "output_scale"), ("noise", "noise_variation"):
        if f"z_{part}" in draws:
            draws[f"{part}_weights"] = draws.pop(f"z_{part}") * draws[own_scale][..., None] / np.sqrt(net.layers[-1])
    return draws


def with_exact_solver(resolved: Method, X: Array) -> Method:
    """In version 1 a resolved "auto" was the dense solver, on up to 10,000 rows. Past 1,000 it may now approximate."""
    dense = isinstance(resolved, KernelRidge) or (
        isinstance(resolved, GP) and resolved.solver == "auto" and X.shape[1] > 1
    )
    return resolved.replaced(solver="dense") if dense and len(X) > 1000 else resolved
