"""The mitigation policy: its steps, what it sees, the shield, and the world it trains in."""
