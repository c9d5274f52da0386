"""Zhao (2007) and Rezaeian's paper, rebuilt. Their faulty formulas live here and nowhere else."""
