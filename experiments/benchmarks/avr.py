"""Exported schedules on a simulated ATmega328P. It needs Debian's gcc-avr, avr-libc and simavr.

Scheduler files that are given as arguments are measured too.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym

from hmm_sched_agents import PlanAgent, Scheduler, export_c, solve
from hmm_sched_env import load_model

STEPS = 2000
SMALLEST = """#include "node.h"
static node_t s;
volatile float input;
volatile int output;
int main(void) {
    for (node_init(&s);; output = node_decision(&s)) output = node_choose(&s), node_measure(&s, input);
}
"""
REPLAY = """#include <avr/interrupt.h>
#include <avr/sleep.h>
#include <stdlib.h>
#include "node.h"
static const uint8_t sensors[] PROGMEM = {SENSORS}, readings[] PROGMEM = {READINGS};
static node_t s;
extern uint8_t __heap_start;
static void put(char letter) { loop_until_bit_is_set(UCSR0A, UDRE0); UDR0 = letter; }
static void print(long number) { char text[12]; put('='); for (char *c = ltoa(number, text, 10); *c; c++) put(*c); }
__attribute__((noinline)) static int choose(void) { return node_choose(&s); }
__attribute__((noinline)) static void observe(int reading) { node_observe(&s, reading); }
int main(void) {
    long equal = 0, ticks = 0;
    uint8_t *top = (uint8_t *)SP, *end = &__heap_start;
    for (volatile uint8_t *byte = end; byte < top - 4; byte++) *byte = 0xA5; /* The stack overwrites this mark. */
    UCSR0B = 1 << TXEN0, TCCR1B = 3; /* a tick every 64 cycles */
    node_init(&s);
    for (unsigned step = 0; step < sizeof sensors; step++) {
        TCNT1 = 0;
        equal += choose() == pgm_read_byte(sensors + step);
        s.chosen = pgm_read_byte(sensors + step);
        observe(pgm_read_byte(readings + step));
        ticks += TCNT1;
    }
    while (*end == 0xA5) end++;
    print(equal), print(ticks / sizeof sensors * 64), print(sizeof s + (top - end) + 1), put('\\n');
    cli();
    sleep_mode();
}
"""


def measure(name: str, scheduler: Scheduler, folder: Path) -> None:
    def run(*command: str) -> str:
        done = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True, timeout=120)
        return done.stdout + done.stderr

    found = export_c(scheduler, folder / "node.h")
    env, twin = gym.make("HMMSched/Custom-v0", model=scheduler.model), Scheduler(scheduler.model, found.agent)
    env.reset(seed=0)
    sensors, readings = [], []
    for _ in range(STEPS):
        sensors.append(twin.choose())
        readings.append(env.step(sensors[-1])[4]["reading"])
        twin.observe(index=readings[-1])
    (folder / "replay.c").write_text(
        REPLAY.replace("SENSORS", str(sensors)[1:-1]).replace("READINGS", str(readings)[1:-1])
    )
    (folder / "smallest.c").write_text(SMALLEST)
    for program in ("replay", "smallest"):
        run("avr-gcc", "-mmcu=atmega328p", "-std=gnu99", "-Os", "-Wall", "-Werror", f"{program}.c", "-o", program)
    flash = sum(map(int, run("avr-size", "smallest").split()[6:8]))
    output = run("simavr", "-m", "atmega328p", "-f", "16000000", "replay")
    equal, cycles, ram = map(int, re.findall(r"=(\d+)", output)[-3:])
    extra = f"{found.loss.value / found.unpruned.value - 1:.2%}" if found.unpruned else "none dropped"
    print(f"| {name} | {found.table_bytes:,} | {flash:,} | {ram} | {cycles:,} | {equal:,} of {STEPS:,} | {extra} |")


def main() -> None:
    office = load_model("office")
    cases = {name: Scheduler(model := load_model(name), solve(model).agent) for name in ("office", "drill-wear")}
    cases["A plan on `office`"] = Scheduler(
        office, PlanAgent(office, office.active_sensors, 5.0, 0.1 * office.costs.max())
    )
    cases |= {path: Scheduler.load(path) for path in sys.argv[1:]}
    print("| Schedule | Tables | Flash | RAM | Cycles a step | Choices as in Python | Loss from pruning |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, scheduler in cases.items():
            measure(name, scheduler, Path(folder))


if __name__ == "__main__":
    main()
