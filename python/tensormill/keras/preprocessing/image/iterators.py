"""Batches of changed images: from arrays, from a folder for each class, or from the files that a table lists."""

from __future__ import annotations

import os
import threading
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.keras import state
from tensormill.keras.preprocessing.image.pictures import MODES, img_to_array, is_channels_first, load_img, save_img
from tensormill.keras.utils.batches import Sequence

Indices = NDArray[np.intp]


def _subset(count: int, generator: Any, subset: str | None) -> slice:
    """The first examples are for validation."""
    if subset not in (None, "training", "validation"):
        raise ValueError(f'Invalid subset name: {subset}; expected "training" or "validation"')
    if subset is None:
        return slice(None)
    cut = int(count * generator._validation_split)
    return slice(cut) if subset == "validation" else slice(cut, None)


class Iterator(Sequence):
    """One epoch as a Sequence, or any number through `next`. Subclasses give `_get_batches_of_transformed_samples`.

    With a seed each batch reseeds NumPy, so two iterators with one seed change images and their masks alike.
    """

    white_list_formats = "png", "jpg", "jpeg", "bmp", "ppm", "tif", "tiff"

    def __init__(self, n: int, batch_size: int, shuffle: bool, seed: int | None) -> None:
        self.n, self.batch_size, self.shuffle, self.seed = n, batch_size, shuffle, seed
        self.batch_index = self.total_batches_seen = 0
        self.index_array: Indices | None = None
        self.lock = threading.Lock()

    def __len__(self) -> int:
        return len(range(0, self.n, self.batch_size))

    def _set_index_array(self) -> None:
        self.index_array = np.random.permutation(self.n) if self.shuffle else np.arange(self.n)

    def _indices(self, batch: int, starts_epoch: bool) -> Indices:
        if self.seed is not None:
            np.random.seed(self.seed + self.total_batches_seen)
        self.total_batches_seen += 1
        if starts_epoch or self.index_array is None:
            self._set_index_array()
        assert self.index_array is not None
        return self.index_array[batch * self.batch_size :][: self.batch_size]

    def __getitem__(self, idx: int) -> Any:
        if not 0 <= idx < len(self):
            raise ValueError(f"Asked to retrieve element {idx}, but the Sequence has length {len(self)}")
        with self.lock:
            indices = self._indices(idx, False)
        return self._get_batches_of_transformed_samples(indices)

    def next(self) -> Any:
        with self.lock:
            indices = self._indices(self.batch_index, self.batch_index == 0)
            self.batch_index = (self.batch_index + 1) % max(len(self), 1)
        return self._get_batches_of_transformed_samples(indices)

    def __next__(self) -> Any:
        return self.next()

    def __iter__(self) -> Iterator:
        return self

    def on_epoch_end(self) -> None:
        self._set_index_array()

    def reset(self) -> None:
        self.batch_index = 0

    def _get_batches_of_transformed_samples(self, index_array: Indices) -> Any:
        raise NotImplementedError


class _Images(Iterator):
    """Changes the images that a subclass supplies, and saves them if asked."""

    image_shape: tuple[int, ...]

    def _set_up(self, generator: Any, data_format: str | None, dtype: Any, *saving: Any) -> None:
        self.image_data_generator = generator
        self.data_format = data_format or state.image_data_format()
        self.dtype = dtype or state.floatx()
        self.save_to_dir, self.save_prefix, self.save_format = saving

    def _image(self, index: int) -> NDArray[Any]:
        """A new array."""
        raise NotImplementedError

    def _images(self, indices: Indices) -> NDArray[Any]:
        batch = np.empty((len(indices), *self.image_shape), self.dtype)
        for row, index in enumerate(indices):
            image = self._image(index)
            if (generator := self.image_data_generator) is not None:
                image = generator.standardize(generator.random_transform(image))
            batch[row] = image
            if self.save_to_dir:
                name = f"{self.save_prefix}_{index}_{int.from_bytes(os.urandom(4), 'big')}.{self.save_format}"
                save_img(os.path.join(self.save_to_dir, name), batch[row], self.data_format)
        return batch


class NumpyArrayIterator(_Images):
    """`x` is the images, or a pair of them and other inputs, which pass unchanged."""

    def __init__(
        self,
        x: Any,
        y: Any,
        image_data_generator: Any,
        batch_size: int = 32,
        shuffle: bool = False,
        sample_weight: Any = None,
        seed: int | None = None,
        data_format: str | None = None,
        save_to_dir: Any = None,
        save_prefix: str = "",
        save_format: str = "png",
        subset: str | None = None,
        dtype: Any = None,
    ) -> None:
        self._set_up(image_data_generator, data_format, dtype, save_to_dir, save_prefix, save_format)
        others = []
        if isinstance(x, (tuple, list)) and len(x) == 2 and np.ndim(x[0]) == 4:
            x, others = x[0], x[1] if isinstance(x[1], list) else [x[1]]
        x = np.asarray(x)
        if x.ndim != 4:
            raise ValueError(f"Input data in `NumpyArrayIterator` should have rank 4, but has shape {x.shape}")
        part = _subset(len(x), image_data_generator, subset)

        def chosen(name: str, values: Any) -> Any:
            if values is not None and len(values) != len(x):
                raise ValueError(f"There are {len(x)} images, but {name} has length {len(values)}")
            return None if values is None else np.asarray(values)[part]

        self.x, self.y, self.sample_weight = x[part], chosen("`y`", y), chosen("`sample_weight`", sample_weight)
        self.x_misc = [chosen("another input", other) for other in others]
        if subset and y is not None and np.asarray(y).dtype.kind != "f" and np.setdiff1d(y, self.y).size:
            raise ValueError(
                f"The {subset} subset lacks some classes. If the data is sorted by class, shuffle it first"
            )
        self.image_shape = x.shape[1:]
        super().__init__(len(self.x), batch_size, shuffle, seed)

    def _image(self, index: int) -> NDArray[Any]:
        return self.x[index].astype(self.dtype)

    def _get_batches_of_transformed_samples(self, index_array: Indices) -> Any:
        images = self._images(index_array)
        inputs = [images, *(other[index_array] for other in self.x_misc)] if self.x_misc else images
        if self.y is None:
            return inputs
        return inputs, *(values[index_array] for values in (self.y, self.sample_weight) if values is not None)


class _Files(_Images):
    """`classes` has the number of each file's class, or a list of several."""

    filepaths: list[str]
    classes: Any
    class_indices: dict[str, int]
    sample_weight: Any = None

    def _set_up_files(
        self, target_size: Any, color_mode: str, interpolation: str, class_mode: Any, *modes: str
    ) -> None:
        if color_mode not in MODES:
            raise ValueError(f'Invalid color mode: {color_mode}; expected "rgb", "rgba", or "grayscale".')
        if class_mode not in (known := ("categorical", "binary", "sparse", "input", *modes, None)):
            raise ValueError(f"Invalid class_mode: {class_mode}; expected one of: {known}")
        self.target_size, self.color_mode, self.interpolation = tuple(target_size), color_mode, interpolation
        self.class_mode = class_mode
        depth = len(MODES[color_mode])
        self.image_shape = (depth, *target_size) if is_channels_first(self.data_format) else (*target_size, depth)

    def _is_image(self, name: str) -> bool:
        return name.rpartition(".")[2].lower() in self.white_list_formats

    @property
    def samples(self) -> int:
        return len(self.filepaths)

    @property
    def labels(self) -> Any:
        return self.classes

    def _image(self, index: int) -> NDArray[Any]:
        image = load_img(self.filepaths[index], False, self.color_mode, self.target_size, self.interpolation)
        return img_to_array(image, self.data_format)

    def _targets(self, indices: Indices, images: NDArray[Any]) -> Any:
        if self.class_mode == "input":
            return images.copy()
        if self.class_mode != "categorical":
            return np.array([self.classes[index] for index in indices], self.dtype)
        targets = np.zeros((len(indices), len(self.class_indices)), self.dtype)
        for row, index in enumerate(indices):
            targets[row, self.classes[index]] = 1
        return targets

    def _get_batches_of_transformed_samples(self, index_array: Indices) -> Any:
        images = self._images(index_array)
        if self.class_mode is None:
            return images
        weights = [] if self.sample_weight is None else [self.sample_weight[index_array]]
        return images, self._targets(index_array, images), *weights


class DirectoryIterator(_Files):
    """Each folder in `directory` is a class. Classes and files are in alphabetical order."""

    def __init__(
        self,
        directory: Any,
        image_data_generator: Any,
        target_size: Any = (256, 256),
        color_mode: str = "rgb",
        classes: Any = None,
        class_mode: str | None = "categorical",
        batch_size: int = 32,
        shuffle: bool = True,
        seed: int | None = None,
        data_format: str | None = None,
        save_to_dir: Any = None,
        save_prefix: str = "",
        save_format: str = "png",
        follow_links: bool = False,
        subset: str | None = None,
        interpolation: str = "nearest",
        dtype: Any = None,
    ) -> None:
        self._set_up(image_data_generator, data_format, dtype, save_to_dir, save_prefix, save_format)
        self._set_up_files(target_size, color_mode, interpolation, class_mode)
        self.directory = directory
        folders = sorted(name for name in os.listdir(directory) if os.path.isdir(os.path.join(directory, name)))
        self.class_indices = {name: index for index, name in enumerate(folders if classes is None else classes)}
        self.num_classes = len(self.class_indices)
        self.filepaths, counts = [], []
        for name in self.class_indices:
            walk = sorted(os.walk(os.path.join(directory, name), followlinks=follow_links))
            paths = [os.path.join(root, file) for root, _, files in walk for file in sorted(files)]
            paths = list(filter(self._is_image, paths))
            paths = paths[_subset(len(paths), image_data_generator, subset)]
            self.filepaths += paths
            counts.append(len(paths))
        self.filenames = [os.path.relpath(path, directory) for path in self.filepaths]
        self.classes = np.repeat(np.arange(self.num_classes, dtype=np.int32), counts)
        print(f"Found {self.samples} images belonging to {self.num_classes} classes.")
        super().__init__(self.samples, batch_size, shuffle, seed)


class DataFrameIterator(_Files):
    """A pandas table names a file in each row. "raw" takes the column `y_col` as it is, "multi_output" several."""

    def __init__(
        self,
        dataframe: Any,
        directory: Any = None,
        image_data_generator: Any = None,
        x_col: str = "filename",
        y_col: Any = "class",
        weight_col: str | None = None,
        target_size: Any = (256, 256),
        color_mode: str = "rgb",
        classes: Any = None,
        class_mode: str | None = "categorical",
        batch_size: int = 32,
        shuffle: bool = True,
        seed: int | None = None,
        data_format: str | None = None,
        save_to_dir: Any = None,
        save_prefix: str = "",
        save_format: str = "png",
        subset: str | None = None,
        interpolation: str = "nearest",
        dtype: Any = None,
        validate_filenames: bool = True,
    ) -> None:
        self._set_up(image_data_generator, data_format, dtype, save_to_dir, save_prefix, save_format)
        self._set_up_files(target_size, color_mode, interpolation, class_mode, "raw", "multi_output")
        self.directory = directory or ""
        names = list(dataframe[x_col])
        paths = [os.path.join(self.directory, name) for name in names]
        rows = [
            i
            for i, path in enumerate(paths)
            if not validate_filenames or (self._is_image(path) and os.path.isfile(path))
        ]
        if len(rows) < len(paths):
            warnings.warn(f"{len(paths) - len(rows)} rows of {x_col!r} name no image, and are left out", stacklevel=3)
        numbered = self._numbered(list(dataframe[y_col]), rows, classes) if self._has_classes else None
        rows = rows if numbered is None else list(numbered)
        rows = rows[_subset(len(rows), image_data_generator, subset)]
        self.filenames, self.filepaths = [names[row] for row in rows], [paths[row] for row in rows]
        if numbered is not None:
            self.classes = [numbered[row] for row in rows]
        elif class_mode == "raw":
            self.classes = np.asarray(dataframe[y_col])[rows]
        elif class_mode == "multi_output":
            self.classes = [np.array(list(dataframe[column]))[rows] for column in y_col]
        if weight_col:
            self.sample_weight = np.asarray(dataframe[weight_col])[rows]
        belonging = f" belonging to {len(self.class_indices)} classes" if self._has_classes else ""
        print(f"Found {self.samples} {'' if validate_filenames else 'non-'}validated image filenames{belonging}.")
        super().__init__(self.samples, batch_size, shuffle, seed)

    @property
    def _has_classes(self) -> bool:
        return self.class_mode in ("categorical", "binary", "sparse")

    def _numbered(self, labels: list[Any], rows: list[int], classes: Any) -> dict[int, Any]:
        """The class numbers of each row that has any of the classes."""
        lists = {row: labels[row] if isinstance(labels[row], (list, tuple)) else [labels[row]] for row in rows}
        found = {label for each in lists.values() for label in each}
        if not all(isinstance(label, str) for label in found):
            raise TypeError(f'With class_mode="{self.class_mode}" the classes must be strings. "raw" takes numbers')
        self.class_indices = {name: index for index, name in enumerate(sorted(found) if classes is None else classes)}
        if self.class_mode == "binary" and len(self.class_indices) != 2:
            raise ValueError(f'With class_mode="binary" there must be 2 classes, not {len(self.class_indices)}')
        numbers = {row: [self.class_indices[x] for x in each if x in self.class_indices] for row, each in lists.items()}
        return {row: each[0] if isinstance(labels[row], str) else each for row, each in numbers.items() if each}

    def _targets(self, indices: Indices, images: NDArray[Any]) -> Any:
        if self.class_mode == "multi_output":
            return [column[indices] for column in self.classes]
        return self.classes[indices] if self.class_mode == "raw" else super()._targets(indices, images)
