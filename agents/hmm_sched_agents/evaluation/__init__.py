"""An agent's average loss, by proof where there is one and by simulation otherwise."""
