"""`tf.distributions`."""

from tensormill.distributions.base import (
    FULLY_REPARAMETERIZED,
    NOT_REPARAMETERIZED,
    Distribution,
    RegisterKL,
    ReparameterizationType,
    kl_divergence,
)
from tensormill.distributions.discrete import Bernoulli, Categorical, DirichletMultinomial, Multinomial
from tensormill.distributions.gamma_family import Beta, Dirichlet, Exponential, Gamma
from tensormill.distributions.location_scale import Laplace, Normal, StudentT, Uniform
