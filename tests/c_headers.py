"""Exported headers, compiled and loaded."""

import ctypes
import subprocess
import sys

import hmm_sched_agents as agents

# The library's functions for ctypes, and a long run of the hidden chain that reports the mean entropy and cost.
DRIVER = """#include "node.h"
#include <stdlib.h>
static node_t s;
void init(void) { node_init(&s); }
int choose(void) { return node_choose(&s); }
int observe(int reading) { return node_observe(&s, reading); }
int measure(float value) { return node_measure(&s, value); }
long doze(long most) { return node_sleep(&s, most); }
float belief(int state) { return node_belief(&s, state); }
float decision(void) { return (float)node_decision(&s); }
static int draw(const float *law, int stride, int count) {
    double left = (rand() + 0.5) / (RAND_MAX + 1.0);
    int last = 0;
    for (int k = 0; k < count && left > 0; k++) if (law[k * stride] > 0) left -= law[k * stride], last = k;
    return last;
}
void run(long steps, const double *costs, double *means) {
    int state = draw(node_start, 1, NODE_STATES);
    for (long step = 0; step < steps; step++) {
        int sensor = choose();
        state = draw(node_transition + state * NODE_STATES, 1, NODE_STATES);
        means[2] -= observe(draw(node_likelihood + node_first_branch[sensor] * NODE_STATES + state, NODE_STATES,
                                 node_readings(sensor)));
        for (int i = 0; i < NODE_STATES; i++) means[0] -= belief(i) ? belief(i) * logf(belief(i)) / (double)steps : 0;
        means[1] += costs[sensor] / (double)steps;
    }
}
"""


STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-O1"]


def compiled(folder, scheduler, **options):
    found = agents.export_c(scheduler, folder / "node.h", **options)
    (folder / "main.c").write_text(DRIVER)
    zig = [sys.executable, "-m", "ziglang", "cc", *STRICT]
    subprocess.run([*zig, "-x", "c++", "-nostdinc++", "-c", "main.c", "-o", "main.o"], cwd=folder, check=True)
    subprocess.run([*zig, "-std=c99", "-shared", "main.c", "-o", "node.so"], cwd=folder, check=True)
    node = ctypes.CDLL(folder / "node.so")
    node.belief.restype = node.decision.restype = ctypes.c_float
    node.measure.argtypes, node.doze.argtypes = [ctypes.c_float], [ctypes.c_long]
    node.init()
    return node, found
