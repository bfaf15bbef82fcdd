"""TestCase's assertions about numbers and arrays. Tensors are evaluated first."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from absl.testing import absltest
from numpy.typing import NDArray

from tensormill.framework import nest
from tensormill.framework.tensor import is_tensor
from tensormill.framework.tensor_shape import TensorShape


class ArrayAssertions(absltest.TestCase):
    def evaluate(self, tensors: Any) -> Any:
        raise NotImplementedError

    def _evaluated(self, value: Any) -> Any:
        return self.evaluate(value) if is_tensor(value) else value

    def _array(self, value: Any) -> NDArray[Any]:
        value = self._evaluated(value)
        if isinstance(value, (list, tuple)) and any(map(is_tensor, nest.flatten(value))):
            value = nest.map_structure(self._evaluated, value)
        return np.asarray(value.as_list() if isinstance(value, TensorShape) else value)

    def _pair(self, a: Any, b: Any, msg: str | None) -> tuple[NDArray[Any], NDArray[Any]]:
        a, b = self._array(a), self._array(b)
        self.assertEqual(a.shape, b.shape, f"Shape mismatch: expected {a.shape}, got {b.shape}. {msg or ''}")
        return a, b

    def _assert_all(self, holds: Any, values: NDArray[Any], claim: str) -> None:
        if not np.all(holds):
            self.fail(f"{values[~holds]}, at {np.argwhere(~holds).tolist()[:10]}, should be {claim}")

    def assertAllEqual(self, a: Any, b: Any, msg: str | None = None) -> None:
        np.testing.assert_array_equal(*self._pair(a, b, msg), err_msg=msg or "")

    def assertNotAllEqual(self, a: Any, b: Any, msg: str | None = None) -> None:
        with self.assertRaises(AssertionError, msg=f"The two values are equal at all elements. {msg or ''}"):
            self.assertAllEqual(a, b)

    def assertAllClose(self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: str | None = None) -> None:
        """Also compares dicts, named tuples and ragged lists, part by part."""
        a, b = (each._asdict() if hasattr(each, "_asdict") else each for each in (a, b))
        if isinstance(a, Mapping) != isinstance(b, Mapping):
            raise ValueError(f"Can't compare dict to non-dict: {a!r} and {b!r}")
        if isinstance(a, Mapping):
            self.assertCountEqual(a, b, msg)
            parts = [(key, a[key], b[key]) for key in a]
        elif isinstance(a, (list, tuple)) and any(not np.isscalar(item) for item in a):
            b = self._evaluated(b)
            self.assertEqual(
                len(a),
                len(b) if isinstance(b, (list, tuple)) or np.ndim(b) else None,
                f"The lengths differ. {msg or ''}",
            )
            parts = [(index, item, b[index]) for index, item in enumerate(a)]
        else:
            first, second = (x.astype(np.float32) if x.dtype.name == "bfloat16" else x for x in self._pair(a, b, msg))
            np.testing.assert_allclose(first, second, rtol, atol, err_msg=msg or "")
            return
        for key, first, second in parts:
            self.assertAllClose(first, second, rtol, atol, f"{msg or ''}[{key!r}]")

    def assertNotAllClose(self, a: Any, b: Any, **kwargs: Any) -> None:
        with self.assertRaises(AssertionError, msg="The two values are close at all elements"):
            self.assertAllClose(a, b, **kwargs)

    def assertAllCloseAccordingToType(
        self,
        a: Any,
        b: Any,
        rtol: float = 1e-6,
        atol: float = 1e-6,
        float_rtol: float = 1e-6,
        float_atol: float = 1e-6,
        half_rtol: float = 1e-3,
        half_atol: float = 1e-3,
        bfloat16_rtol: float = 1e-2,
        bfloat16_atol: float = 1e-2,
        msg: str | None = None,
    ) -> None:
        single, half, brain = (float_rtol, float_atol), (half_rtol, half_atol), (bfloat16_rtol, bfloat16_atol)
        by_dtype = {"float32": single, "complex64": single, "float16": half, "bfloat16": brain}
        a, b = self._pair(a, b, msg)
        rtols, atols = zip((rtol, atol), *(by_dtype.get(x.dtype.name, (0, 0)) for x in (a, b)), strict=True)
        self.assertAllClose(a, b, max(rtols), max(atols), msg)

    def assertNear(self, f1: Any, f2: Any, err: float, msg: str | None = None) -> None:
        self.assertTrue(f1 == f2 or abs(f1 - f2) <= err, f"{f1} != {f2} +/- {err} {msg or ''}")

    def assertArrayNear(self, farray1: Any, farray2: Any, err: float, msg: str | None = None) -> None:
        self.assertEqual(len(farray1), len(farray2), msg)
        for first, second in zip(farray1, farray2, strict=True):
            self.assertNear(first, second, err, msg)

    def assertNDArrayNear(self, ndarray1: Any, ndarray2: Any, err: float, msg: str | None = None) -> None:
        self.assertLess(np.linalg.norm(ndarray1 - ndarray2), err, msg)

    def assertAllGreater(self, a: Any, comparison_target: Any) -> None:
        self.assertGreater(np.min(self._array(a)), comparison_target)

    def assertAllGreaterEqual(self, a: Any, comparison_target: Any) -> None:
        self.assertGreaterEqual(np.min(self._array(a)), comparison_target)

    def assertAllLess(self, a: Any, comparison_target: Any) -> None:
        self.assertLess(np.max(self._array(a)), comparison_target)

    def assertAllLessEqual(self, a: Any, comparison_target: Any) -> None:
        self.assertLessEqual(np.max(self._array(a)), comparison_target)

    def assertAllInRange(
        self,
        target: Any,
        lower_bound: Any,
        upper_bound: Any,
        open_lower_bound: bool = False,
        open_upper_bound: bool = False,
    ) -> None:
        values = self._array(target)
        above = values > lower_bound if open_lower_bound else values >= lower_bound
        below = values < upper_bound if open_upper_bound else values <= upper_bound
        self._assert_all(above & below, values, f"between {lower_bound} and {upper_bound}")

    def assertAllInSet(self, target: Any, expected_set: Iterable[Any]) -> None:
        values = self._array(target)
        self._assert_all(np.isin(values, list(expected_set)), values, f"in {expected_set}")

    def assertDTypeEqual(self, target: Any, expected_dtype: Any) -> None:
        self.assertEqual(self._array(target).dtype, expected_dtype)

    def assertShapeEqual(self, np_array: NDArray[Any], tf_tensor: Any, msg: str | None = None) -> None:
        self.assertEqual(list(np_array.shape), tf_tensor.shape.as_list(), msg)
