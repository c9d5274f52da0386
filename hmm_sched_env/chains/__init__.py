"""Finite chains of beliefs, and proven bounds on a long-run average over them.

`graph` enumerates the beliefs that an agent reaches, and `renewal` averages over them. Where they are too many,
`bracket` keeps a growing set of beliefs: `splitting` onto it gives a lower bound, and `merging` an upper one.
"""
