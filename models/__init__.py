"""What learns, on plain arrays."""
