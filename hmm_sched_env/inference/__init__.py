"""What a log of readings says about the hidden states, and about the model."""
