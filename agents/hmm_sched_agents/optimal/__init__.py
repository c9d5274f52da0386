"""The best that any agent can do: the special case's threshold, and a proven bracket for any model."""
