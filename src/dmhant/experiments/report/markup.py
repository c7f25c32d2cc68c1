"""Tables as Markdown and as LaTeX, in which any text stays text."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from tabulate import tabulate

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # After a line break these would be read as its options.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "−": "$-$",
    "–": "--",
    "†": r"\dag{}",
}
_FLOAT = r"""\begin{table}[htbp]
\centering
\caption{%s}
\begin{adjustbox}{max width=\linewidth}
%s
\end{adjustbox}
\end{table}"""


class Bold(str):
    """A cell in bold."""


class Italic(str):
    """A cell in italics."""


@dataclass(frozen=True)
class ReportTable:
    """The first `labels` columns are text, set to the left; the others are figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    labels: int = 1

    def markdown(self) -> str:
        grid = self._grid("pipe", as_markdown, {Bold: "**%s**", Italic: "*%s*"})
        return "\n\n".join([f"**{as_markdown(self.title)}**", grid, *map(as_markdown, self.notes)])

    def latex(self) -> str:
        """A float that needs the packages `booktabs` and `adjustbox`."""
        # tabulate's own booktabs format would escape the bold and italics.
        grid = self._grid("latex_raw", as_latex, {Bold: r"\textbf{%s}", Italic: r"\textit{%s}"})
        for rule in (r"\toprule", r"\midrule", r"\bottomrule"):
            grid = grid.replace(r"\hline", rule, 1)
        return _FLOAT % (as_latex(" ".join([f"{self.title}.", *self.notes])), grid)

    def _grid(self, style: str, escape: Callable[[str], str], emphasis: dict[type, str]) -> str:
        header, *rows = (
            [cell and emphasis.get(type(cell), "%s") % escape(cell) for cell in row]
            for row in (self.header, *self.rows)
        )
        sides = ["left"] * self.labels + ["right"] * (len(header) - self.labels)
        return tabulate(rows, header, style, disable_numparse=True, colalign=sides)


def as_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#$&~])", r"\\\1", " ".join(text.split()))


def as_code(text: str) -> str:
    """Markdown's inline code, fenced by more backticks than the text has in a row."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return (" " * ("`" in text)).join([fence, " ".join(text.split()), fence])


def as_latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX))
