"""Any PyMC model in better coordinates: a change of variables with its Jacobian, so that the posterior is unchanged."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pytensor.graph import Variable, graph_replace
from pytensor.graph.traversal import toposort
from pytensor.tensor.linalg import Cholesky

from zoo.diagnostics.convergence import element_names
from zoo.models import Array, Draws, Labels, Model, Sample, Whitening

from .samplers.approximations import peak
from .samplers.density import Density
from .samplers.graphs import Expression

Z = "whitened"  # the one free variable of the new model


class Whitened:
    """`self.model` has one free vector z, and the given model's variables as Deterministics of it.

    A variable that none of the `whitenings` names keeps PyMC's own coordinates, counted from its initial value.
    """

    def __init__(self, given: Model, whitenings: Sequence[Whitening]) -> None:
        if given.discrete_value_vars:
            raise ValueError(f"{given.discrete_value_vars[0].name!r} is discrete, and so has no other coordinates")
        self.given = given
        self._values = {variable.name: given.rvs_to_values[variable] for variable in given.free_RVs}
        point = make_initial_point_fn(model=given, return_transformed=True)(0)
        self._shapes = {name: point[value.name].shape for name, value in self._values.items()}
        named = {name for each in whitenings for name in each.names}
        others = [name for name in self._values if name not in named]
        self.blocks = [Whitening((name,), point[self._values[name].name].ravel()) for name in others] + [*whitenings]
        sizes = [sum(int(np.prod(self._shapes[name])) for name in block.names) for block in self.blocks]
        self._places = [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes).tolist(), strict=True)]
        # Each block's centre and then its scale, as functions of the unconstrained values.
        self._moments = given.replace_rvs_by_values(
            [
                pt.as_tensor(moment).astype(float) + np.zeros(size)
                for block, size in zip(self.blocks, sizes, strict=True)
                for moment in (block.centre, block.scale)
            ]
        )
        shears = {k: pt.triu(block.shear, 1) for k, block in enumerate(self.blocks) if block.shear is not None}
        self._shears = dict(zip(shears, given.replace_rvs_by_values(list(shears.values())), strict=True))
        self.model = self._model(sum(sizes))

    def _model(self, size: int) -> Model:
        with pm.Model(model=None) as model:
            z, log_jacobian = pm.Flat(Z, shape=size), pt.zeros(())
            values: dict[Variable, Variable] = {}
            for k, (block, place) in enumerate(zip(self.blocks, self._places, strict=True)):
                centre, scale = graph_replace(self._moments[2 * k : 2 * k + 2], values, strict=False)
                log_jacobian += pt.log(scale).sum()  # the axes add only a constant, and a shear nothing
                x = scale * z[place]
                if k in self._shears:
                    shear = graph_replace(self._shears[k], values, strict=False)
                    x += (shear * x.reshape((shear.shape[0], 1, -1))).sum(axis=2).ravel()
                x = centre + x
                x = block.origin + (x if block.axes is None else block.axes @ x)
                for name, part in self._parts(block).items():
                    values[self._values[name]] = x[part].reshape(self._shapes[name])
            recorded = [*self.given.free_RVs, *self.given.deterministics]
            outputs = [_scales_out_of_cholesky(self.given.logp()), *self.given.replace_rvs_by_values(recorded)]
            logp, *each = graph_replace(outputs, values)
            pm.Potential("density", logp + log_jacobian)
            for variable, expression in zip(recorded, each, strict=True):
                pm.Deterministic(variable.name, expression)
        return model

    def _parts(self, block: Whitening) -> dict[str, slice]:
        """Where each of its variables stands in a block."""
        ends = np.cumsum([0, *(np.prod(self._shapes[name], dtype=int) for name in block.names)]).tolist()
        return {name: slice(start, end) for name, start, end in zip(block.names, ends, ends[1:], strict=False)}

    def restored(self, sample: Sample) -> Sample:
        """A sample of `self.model` as one of the given model."""
        return dataclasses.replace(sample, draws={name: x for name, x in sample.draws.items() if name != Z})

    def coordinates(self, draws: Draws) -> Array:
        """z, as chain × draw × coordinate, from draws of the given model."""
        density = Density(self.given, 0)
        vectors = density.vectors(draws)
        x = vectors.reshape(-1, vectors.shape[-1])
        bound = Expression(self.given.value_vars, [*self._moments, *self._shears.values()]).bound(
            tuple(self._shapes.values())
        )
        moments = bound.graph.batched(x, *bound.arguments)
        shears = dict(zip(self._shears, moments[len(self._moments) :], strict=True))
        places, z = self._parts(Whitening(tuple(self._values))), []
        for k, block in enumerate(self.blocks):
            own = np.hstack([x[:, places[name]] for name in block.names]) - block.origin
            if block.axes is not None:
                size = np.abs(block.axes).max(axis=1)  # the rows are in unlike units
                own = np.linalg.solve(block.axes / size[:, None], (own / size).T).T
            own = own - moments[2 * k]
            if k in shears:
                whole = shears[k] + np.eye(shears[k].shape[-1])
                own = np.linalg.solve(whole, own.reshape(*whole.shape[:-1], 1)).reshape(own.shape)
            z.append(own / moments[2 * k + 1])
        return np.hstack(z).reshape(vectors.shape)

    def names(self, labels: Labels) -> list[str]:
        """For each coordinate: the element that it is or, where a block is rotated, its variables and an axis."""
        names: list[str] = []
        for block, place in zip(self.blocks, self._places, strict=True):
            size = place.stop - place.start
            if block.axes is None or size == 1:
                names += [each for name in block.names for each in element_names(name, self._shapes[name], labels)]
            else:
                names += [f"axis {k + 1} of {'/'.join(block.names)}" for k in range(size)]
        return names


def _scales_out_of_cholesky(logp: Variable) -> Variable:
    """chol(cK) becomes √c·chol(K). Where only the scale of a covariance is unknown, K is then factorised once."""
    replacements = {}
    for node in toposort([logp]):
        product = node.inputs[0].owner if isinstance(getattr(node.op, "core_op", None), Cholesky) else None
        if product is not None and product.op == pt.mul:
            scalars = [factor for factor in product.inputs if all(factor.broadcastable)]
            matrices = [factor for factor in product.inputs if not all(factor.broadcastable)]
            if scalars and len(matrices) == 1:
                replacements[node.outputs[0]] = pt.sqrt(math.prod(scalars)) * node.op(*matrices)
    return graph_replace(logp, replacements) if replacements else logp


def laplace_whitening(model: Model) -> Whitening:
    """For a model with no suggestion: the axes of the Gaussian that fits its peak."""
    density = Density(model, 0)
    gradient = density.function("gradient")
    with np.errstate(all="ignore"):
        try:
            mode, root = peak(gradient, density.start(np.random.default_rng(0), gradient), lambda fraction: None)
        except ValueError:
            raise ValueError('this model has no smooth peak to take coordinates from; use form="textbook"') from None
    return Whitening(tuple(variable.name for variable in model.free_RVs), mode, root)
