"""The ops that need more than one step or a file, by the file that checks them against TensorFlow."""

TESTED_ELSEWHERE: dict[str, list[str]] = {
    "test_checkpoint_format.py": ["RestoreV2", "SaveV2"],
    "test_summaries.py": ["HistogramSummary", "MergeSummary", "ScalarSummary"],
}
