"""Generated traffic with known labels, as packet headers, for training the shipped models."""
