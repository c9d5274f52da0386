"""`tasks`, `grid`, `entropy` and `reproduce`."""

import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from hmm_sched_experiments.cli import options as o
from hmm_sched_experiments.cli.output import percent, print_json, print_table, say


def tasks(as_json: o.Json = False) -> None:
    """List the named tasks."""
    from hmm_sched_agents import optimal_loss
    from hmm_sched_env import load_model, task_names
    from hmm_sched_env.tasks import environment_id, task_parameters

    rows = []
    for name in task_names():
        model = load_model(name)
        sizes = {"states": model.n_states, "sensors": model.n_sensors, "optimum": optimal_loss(model).value}
        rows.append(
            {
                "name": name,
                "id": environment_id(name),
                **sizes,
                "parameters": task_parameters(name),
                "description": model.description,
            }
        )
    if as_json:
        return print_json({"tasks": rows})
    return print_table(
        ["task", ">states", ">sensors", ">optimum", "description"],
        ([row["name"], row["states"], row["sensors"], f"{row['optimum']:.4f}", row["description"]] for row in rows),
    )


def grid(
    file: Annotated[Path, Argument(help="A YAML file of tasks, agents and seeds. Its own learners run as code.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="The results folder.")] = None,
    workers: Annotated[int | None, Option(help="Local processes. By default, one for each core.")] = None,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Do one of N parts, as a job array does.")] = None,
    as_json: o.Json = False,
) -> None:
    """Run tasks by agents by seeds, resuming what is unfinished, and write a report. Exits with 1 if a run failed."""
    from hmm_sched_experiments.grids.running import run_grid
    from hmm_sched_experiments.report.statistics import summarise

    results = run_grid(file, out=out, workers=workers, cluster=cluster, shard=shard)
    report = Path(results.attrs["folder"]) / "report.html"
    failed = results[results.status == "failed"]
    if as_json:
        print_json({"report": str(report), "runs": results.to_dict("records")})
    else:
        rows = (
            [row.task, row.agent, row.runs, f"{row.regret:.5f}", f"±{row.scoring_error:.0e}", percent(row.excess, 2)]
            for row in summarise(results).itertuples()
        )
        print_table(["task", "agent", ">runs", ">regret", ">scoring error", ">vs optimum"], rows)
        say(
            "",
            *(f"Failed: {row.task}, {row.agent}, seed {row.seed}: {row.error}" for row in failed.head(10).itertuples()),
            f"{(results.status == 'done').sum()} of {len(results)} runs are done. The report is {report}.",
        )
    raise Exit(1 if len(failed) else 0)


def entropy(
    source: o.Model,
    sensor: Annotated[str | None, Option(metavar="NAME", help="Only this sensor, by name or index.")] = None,
    bits: Annotated[bool, Option("--bits", help="Give bits and not nats.")] = False,
    tol: Annotated[float, Option(help="Stop at a bracket this wide.")] = 1e-5,
    seconds: Annotated[float | None, Option(help="A cap on the time for each figure.")] = None,
    parameters: o.Parameters = None,
    as_json: o.Json = False,
) -> None:
    """Bracket the entropy rate and the estimation entropy under each fixed sensor."""
    from hmm_sched_env import entropy_rate, estimation_entropy

    model = o.open_model(source, parameters)
    unit = "bits" if bits else "nats"
    scale = math.log(2) if bits else 1.0
    is_index = sensor is not None and sensor.isdecimal() and sensor not in model.sensor_names
    chosen = range(model.n_sensors) if sensor is None else [model.index_of(int(sensor) if is_index else sensor)]
    rows = []
    for index in chosen:
        found = {
            each.__name__: each(model, index, tol=tol * scale, seconds=seconds)
            for each in (entropy_rate, estimation_entropy)
        }
        scaled = {
            name: {"value": each.value / scale, "low": each.low / scale, "high": each.high / scale, "certified": True}
            for name, each in found.items()
        }
        rows.append((model.sensor_names[index], scaled))
    if as_json:
        return print_json({"unit": unit, "sensors": [{"name": name, **scaled} for name, scaled in rows]})
    return print_table(
        ["sensor", f">entropy rate ({unit})", f">estimation entropy ({unit})"],
        ([name, *(f"{each['low']:.8f} to {each['high']:.8f}" for each in scaled.values())] for name, scaled in rows),
    )


def reproduce(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for index.html and numbers.json.")],
    models: Annotated[int, Option(help="Random models in each sweep.")] = 300,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Rebuild every number and figure of the two papers as one HTML page."""
    from hmm_sched_experiments.papers import page

    numbers = page.reproduce(out, models=models, seed=seed)
    return print_json(numbers) if as_json else say(f"Wrote {out / 'index.html'}.")
