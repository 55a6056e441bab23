"""The `lvmodels` command. Each package owns its commands, which load only when they run."""

import sys

from cyclopts import App

from lvmodels.errors import LVError

COMMANDS = {
    "demo": ("forest.commands:demo", "Grow a forest on the bundled bfi survey."),
    "forest": ("forest.commands:forest", "Find subgroups in a survey and score people in them."),
    "fit": ("lvmodels.commands:fit", "Fit one model to a survey and score people."),
    "score": ("forest.commands:score", "Score a new file with a saved fit, posterior or forest."),
    "simulate": ("simulations.commands:simulate", "Rerun a simulation study of the two papers."),
    "check": ("simulations.checks.command:check", "Measure a statistical claim of the manual."),
    "benchmark": ("simulations.benchmarks.command:benchmark", "Time us beside installed peers."),
}

app = App(
    name="lvmodels", help="Trait scores from factor models, item response models and LV Forest."
)
for name, (target, summary) in COMMANDS.items():
    app.command(target, name=name, help=summary)


def main() -> None:
    """Run a command. A user's mistake ends in a message, never a traceback."""
    try:
        app()
    except (LVError, OSError) as error:
        sys.exit(f"Error: {error}")
