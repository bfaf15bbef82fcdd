"""Files and records, outside graphs."""
