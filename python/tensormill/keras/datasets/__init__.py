"""`tf.keras.datasets`: small public data sets, read from `~/.keras/datasets`, and downloaded if they are not there."""

from tensormill.keras.datasets import boston_housing, cifar10, cifar100, fashion_mnist, imdb, mnist, reuters

__all__ = ["boston_housing", "cifar10", "cifar100", "fashion_mnist", "imdb", "mnist", "reuters"]
