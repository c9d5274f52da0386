"""Tasks by agents by seeds: planning the runs, doing them anywhere, and keeping their results."""
