"""The ops that need more than one step or a file, by the file that checks them against TensorFlow."""

TESTED_ELSEWHERE: dict[str, list[str]] = {}
