"""How unpredictable one sensor's readings are, and how uncertain they leave the state."""
