"""Tables for a paper."""

import pandas as pd

from hmm_sched_env._support.checks import printable

_ESCAPES = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {letter: f"{{{letter}}}" for letter in "[]*"}  # After a row's end, these would be read as its options.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def to_latex(cells: pd.DataFrame, footer: pd.DataFrame, corner: str) -> str:
    """Return a `booktabs` table of text cells, in which every name stays text."""

    def line(*texts: object) -> str:
        return " & ".join(printable(text).translate(_ESCAPES) for text in texts) + r" \\"

    lines = [r"\begin{tabular}{l" + "r" * cells.shape[1] + "}", r"\toprule", line(corner, *cells)]
    for part in (cells, footer):
        if len(part):
            lines += [r"\midrule", *(line(*row) for row in part.itertuples())]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])
