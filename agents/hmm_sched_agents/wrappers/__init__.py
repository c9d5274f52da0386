"""Users' wrappers round our environments: what they are, and copies of them to score an agent in."""
