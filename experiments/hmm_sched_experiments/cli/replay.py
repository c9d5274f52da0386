"""`hmm-sched replay`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from hmm_sched_experiments.cli import options as o
from hmm_sched_experiments.cli.output import keeping_stdout_clean, percent, points, print_json, print_table, say


@o.with_layout
def replay(
    source: o.ModelOrScheduler,
    logs: o.LogPaths,
    agents: o.Agents = None,
    vecnormalize: o.VecNormalize = None,
    label: o.Label = None,
    budget: Annotated[float | None, Option(help="Replay the optimal agent for this mean cost a step.")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the timeline of the first agent.")] = None,
    as_json: o.Json = False,
    *,
    layout: dict[str, Any],
) -> None:
    """Run the optimal agent and the baselines over a log, each seeing only what it chose to read."""
    from hmm_sched_experiments.logs.replaying import Recording, model_and_saved_agent, replay_entrants, score_all

    o.check_outputs([source, *logs, *(agents or [])], plot=plot)
    model, saved = model_and_saved_agent(source)
    recording = Recording(model, logs, label, layout)
    with keeping_stdout_clean():
        entrants = replay_entrants(model, o.open_agents(agents, vecnormalize), saved, budget)
        table = score_all(recording, entrants)
        if plot:
            from hmm_sched_experiments.plots.canvas import panels, plain, save_figure
            from hmm_sched_experiments.plots.timelines import plot_timeline

            figure, (ax,) = panels(1, 1, 10, 2.8)
            name, binding = next(iter(entrants.items()))
            plot_timeline(model, recording.timeline(binding), ax=ax).set_title(plain(name), loc="left")
            save_figure(figure, plot)
    if as_json:
        return print_json({"log": asdict(recording.summary), "agents": table.to_dict("records")})
    say(recording.summary, "")
    headings = ["agent", ">looks", ">look rate", ">cost", ">entropy", ">accuracy", ">log loss", ">decision loss"]
    headings = headings[: 5 if not label else 7 if isinstance(model.objective.source, str) else 8]
    rows = (
        [
            f"{row.name} ({row.setting})" if row.setting else row.name,
            *(f"{row.looks:,}", percent(row.look_rate), f"{row.cost:.4g}", f"{row.entropy:.4f}"),
            *(percent(row.accuracy), f"{row.log_loss:.4f}", f"{row.label_loss:.4g}"),
        ]
        for row in table.itertuples()
    )
    print_table(headings, (row[: len(headings)] for row in rows))
    for row in table.dropna(subset="error_vs_timer").to_dict("records") if "error_vs_timer" in table else ():
        timer, never = (
            points(*(row[f"error_vs_{key}{end}"] for end in ("", "_low", "_high"))) for key in ("timer", "never")
        )
        say("", f"The error of {row['name']}, less its timer's: {timer}.", f"Less that of never looking: {never}.")
    return None
