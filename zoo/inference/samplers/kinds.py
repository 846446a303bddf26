"""The samplers that have a name: what runs, what it needs, and what it can serve."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

from zoo.models import Sample

from .approximations import laplace
from .jax_samplers import blackjax_mclmc, blackjax_nuts, numpyro
from .nuts import nuts
from .pathfinder import pathfinder
from .smc import smc
from .steps import demetropolis, metropolis, pymc_nuts, slice_sampler
from .variational import advi, fullrank_advi


@dataclass(frozen=True)
class Kind:
    function: Callable[..., Sample]  # of a `Run`; its other arguments are the sampler's settings
    library: str = "pymc"
    extra: str = ""  # of bayes-zoo, which installs the library
    discrete: bool = False  # it can move a discrete variable
    from_prior: bool = False  # it starts from draws of the prior, and so needs the model in its own coordinates

    @property
    def settings(self) -> list[str]:
        return list(inspect.signature(self.function).parameters)[1:]

    @property
    def installed(self) -> bool:
        return find_spec(self.library) is not None


SAMPLERS = {
    "nuts": Kind(nuts, "nutpie"),
    "pymc-nuts": Kind(pymc_nuts, discrete=True),
    "numpyro": Kind(numpyro, "numpyro", extra="numpyro"),
    "blackjax-nuts": Kind(blackjax_nuts, "blackjax", extra="blackjax"),
    "blackjax-mclmc": Kind(blackjax_mclmc, "blackjax", extra="blackjax"),
    "metropolis": Kind(metropolis, discrete=True),
    "slice": Kind(slice_sampler),
    "demetropolis": Kind(demetropolis),
    "smc": Kind(smc, from_prior=True),
    "advi": Kind(advi, "scipy.optimize"),
    "fullrank-advi": Kind(fullrank_advi, "scipy.optimize"),
    "pathfinder": Kind(pathfinder, "pymc_extras", extra="pathfinder"),
    "laplace": Kind(laplace, "scipy.optimize"),
}
