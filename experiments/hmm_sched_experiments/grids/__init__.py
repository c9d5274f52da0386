"""Tasks by agents by seeds: listing the runs, doing them anywhere, and keeping their results."""
