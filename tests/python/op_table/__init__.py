"""One table of cases for every op, checked against real TensorFlow.

Each `*_cases.py` has a list `CASES` of `case.Case`. `table.py` finds them, and `test_op_table.py` runs them.
"""

import pytest

pytest.register_assert_rewrite("op_table.comparison")
