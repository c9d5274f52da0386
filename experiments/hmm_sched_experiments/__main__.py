import sys

from hmm_sched_experiments.cli import main

sys.exit(main())
