"""One table of cases for every op, checked against real TensorFlow.

Each `*_cases.py` has a list `CASES` of `case.Case`. `test_op_table.py` finds and runs them.
"""
