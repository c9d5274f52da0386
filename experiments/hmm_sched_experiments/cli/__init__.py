"""The `hmm-sched` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import sys

import typer

from hmm_sched_experiments.cli import agents, logs, studies
from hmm_sched_experiments.cli.output import complain

app = typer.Typer(
    help="Choose which sensor looks at a hidden Markov chain, and know how close to the optimum that is.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(agents.compare, agents.solve, agents.train, studies.tasks, studies.grid),
    *(logs.fit, logs.decode, logs.replay, studies.entropy, studies.reproduce),
):
    app.command()(command)


def main(arguments: list[str] | None = None) -> int:
    """Run the command line, and return its exit status: 2 for bad input and 130 for Ctrl-C."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        return app(arguments or ["--help"], prog_name="hmm-sched", standalone_mode=False) or 0
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except OSError as error:
        return complain(f"{error.filename}: {error.strerror}" if error.filename else error)
    except (ValueError, ModuleNotFoundError) as error:
        return complain(error)
    except MemoryError:
        return complain("there is not enough memory for this input")
    except Exception as error:
        if hasattr(error, "format_message"):  # a usage error, whose class differs between Typer's releases
            return complain(error.format_message())
        while isinstance(error, SystemError) and error.__cause__:  # Compiled code wraps an interrupt in these.
            if isinstance(error := error.__cause__, KeyboardInterrupt):  # type: ignore[assignment]
                return 130
        raise
