import numpy as np
import pytest
from scipy import special

from zoo.diagnostics.outcomes import are_categories

SHAPE = (200, 300)
X = np.linspace(-2, 2, SHAPE[1])


def softmax_draws(rng, slopes):
    return np.argmax(np.outer(X, slopes) + rng.gumbel(size=(*SHAPE, len(slopes))), axis=-1)


@pytest.mark.parametrize(
    ("simulate", "expected"),
    [
        (lambda rng: rng.choice(3, SHAPE), True),
        (lambda rng: 1 + rng.choice(4, SHAPE, p=[0.6, 0.1, 0.28, 0.02]), True),
        (lambda rng: softmax_draws(rng, [0, 2, -2]), True),
        (lambda rng: softmax_draws(rng, [1, 0, -1, 3, 0]), True),
        (lambda rng: rng.poisson(0.1, SHAPE), False),
        (lambda rng: rng.poisson(np.exp(X), SHAPE), False),
        (lambda rng: rng.negative_binomial(1, 0.7, SHAPE), False),
        (lambda rng: rng.binomial(5, special.expit(X), SHAPE), False),
        (lambda rng: rng.binomial(1 + np.arange(SHAPE[1]) % 10, 0.7, SHAPE), False),
        (lambda rng: rng.binomial(1, 0.5, SHAPE), False),
    ],
)
def test_codes_of_categories_are_told_from_counts(simulate, expected):
    simulated = simulate(np.random.default_rng(0))
    assert are_categories(simulated[0], [simulated]) == expected
