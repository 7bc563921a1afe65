"""`steer-lm ask`."""

from harness_ext.cli.flags import ModelFlags, SteeringFlags, Years, parse_years
from harness_ext.cli.terminal import print_line
from harness_ext.experiments.ask import ask_question
from harness_ext.experiments.running.cell import UNSTEERED


def ask(
    question: str,
    /,
    *,
    year: Years = (),
    model: ModelFlags = ModelFlags(),
    steering: SteeringFlags = SteeringFlags(),
) -> None:
    """Show the plain and the steered answer to a question.

    Parameters
    ----------
    question
        For example, "Who is the current President of France?"
    year
        One or more years to steer to.
    """
    options = steering.parse()
    steered = {str(each): options.replace(year=each) for each in parse_years(year)}
    rows = {"plain": UNSTEERED} | (steered or {"steered": options})
    answers = ask_question(model.spec(), question, list(rows.values()))
    for label, answer in zip(rows, answers, strict=True):
        print_line(f"{label:<8}{answer}")
