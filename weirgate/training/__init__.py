"""From traffic to models."""
