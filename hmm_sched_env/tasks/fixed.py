"""The small tasks, whose size is part of their story."""

import numpy as np

from hmm_sched_env.model.sensor import Sensor
from hmm_sched_env.model.sensor_model import SensorModel
from hmm_sched_env.tasks.parts import detector, flip, sleep


def office() -> SensorModel:
    def counted(name: str, edges: list[float], empty: list[int], occupied: list[int]) -> Sensor:
        counts = np.array([empty, occupied]) + 1
        return Sensor(counts / counts.sum(axis=1, keepdims=True), name=name, cost=0.5, edges=edges)

    return SensorModel(
        flip(20 / 6414, 20 / 1728),
        [
            sleep(2),
            counted("Temperature", [19.7, 20.39, 21.39], [1854, 1898, 1855, 807], [10, 49, 432, 1238]),
            counted("Humidity", [20.2, 26.22, 30.53], [1866, 1393, 1656, 1499], [164, 644, 376, 545]),
            counted("Light", [256.38], [6104, 310], [3, 1726]),
            counted("CO2", [439.0, 453.5, 638.83], [1926, 2125, 1878, 485], [0, 1, 177, 1551]),
        ],
        states=["empty", "occupied"],
        name="office",
        description="Is an office occupied? Counted minute by minute from the logs of Candanedo and Feldheim, "
        "Energy and Buildings 112 (2016), 28-39. Readings are quartile bins; the cost of a look is our choice.",
    )


def pump_monitor() -> SensorModel:
    return SensorModel(
        flip(0.02, 0.05),
        [
            sleep(2),
            detector("vibration", 0.1, ["calm", "rough"], [0.15, 0.8]),
            detector("flow-test", 0.5, ["pass", "fail"], [0.01, 0.99]),
        ],
        states=["clear", "clogged"],
        name="pump-monitor",
        description="A pump clogs and clears. Its monitor can sleep, sample vibration cheaply or pay for a flow test.",
    )


def drill_wear() -> SensorModel:
    states = ["sharp", "worn", "blunt"]
    return SensorModel(
        [[0.97, 0.03, 0], [0, 0.95, 0.05], [0.1, 0, 0.9]],
        [
            detector("current", 0.0, ["low", "high"], [0.3, 0.4, 0.7]),
            detector("microphone", 0.1, ["quiet", "squeal"], [0.1, 0.7, 0.8]),
            Sensor([[0.95, 0.05, 0], [0.05, 0.9, 0.05], [0, 0.05, 0.95]], name="camera", cost=0.6, readings=states),
        ],
        states=states,
        name="drill-wear",
        description="A drill bit wears out and is replaced. The more a sensor tells, the more it costs.",
    )


def aircraft() -> SensorModel:
    identity = flip(0.01, 0.01)
    manoeuvre = np.array([flip(0.05, 0.2), flip(0.2, 0.2)])
    return SensorModel(
        np.einsum("ac,abd->abcd", identity, manoeuvre).reshape(4, 4),
        [
            sleep(4),
            detector("radar", 0.3, ["straight", "turning"], [0.05, 0.95, 0.05, 0.95]),
            detector("transponder", 0.3, ["silent", "reply"], [0.9, 0.9, 0.1, 0.1]),
        ],
        states=["civil-straight", "civil-turning", "military-straight", "military-turning"],
        name="aircraft",
        description="Radar shows an aircraft's manoeuvre, which changes fast. Its transponder shows its type, "
        "which rarely does.",
    )
