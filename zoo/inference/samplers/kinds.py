"""The samplers that have a name: what runs, what it needs, and what it can serve."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

from zoo.models import Sample

from .approximations import advi, laplace
from .jax_nuts import numpyro
from .nuts import nuts
from .smc import smc
from .steps import demetropolis, metropolis, pymc_nuts, slice_sampler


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
    "metropolis": Kind(metropolis, discrete=True),
    "slice": Kind(slice_sampler),
    "demetropolis": Kind(demetropolis),
    "smc": Kind(smc, from_prior=True),
    "advi": Kind(advi),
    "laplace": Kind(laplace),
}
