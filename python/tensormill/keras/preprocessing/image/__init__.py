"""`tf.keras.preprocessing.image`: pictures as arrays, random changes to them, and endless batches of them."""

from tensormill.keras.preprocessing.image.generator import ImageDataGenerator
from tensormill.keras.preprocessing.image.iterators import (
    DataFrameIterator,
    DirectoryIterator,
    Iterator,
    NumpyArrayIterator,
)
from tensormill.keras.preprocessing.image.pictures import array_to_img, img_to_array, load_img, save_img
from tensormill.keras.preprocessing.image.transforms import (
    apply_affine_transform,
    apply_brightness_shift,
    apply_channel_shift,
    random_brightness,
    random_channel_shift,
    random_rotation,
    random_shear,
    random_shift,
    random_zoom,
)
