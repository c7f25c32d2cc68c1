"""Tables as Markdown and as LaTeX, in which any text stays text."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tabulate import tabulate

# pdfLaTeX has Greek letters only in formulas, and has no name for those that look like Latin ones.
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
}
_LATEX = {
    **{letter: f"$\\{name.title() if letter.isupper() else name}$" for letter, name in _GREEK.items()},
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
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "–": "--",
    "†": r"\dag{}",
}
WIDE = 7  # With so many columns, a table spans both columns of a two-column page.


class Bold(str):
    """A cell in bold."""


class Italic(str):
    """A cell in italics."""


class Underlined(str):
    """An underlined cell."""


class Marked(NamedTuple):
    """A figure with raised marks, which the notes explain."""

    text: str
    marks: str


Cell = str | Marked


@dataclass(frozen=True)
class ReportTable:
    """The first `labels` columns are text, set to the left; the others are figures.

    Attributes:
        groups: Headings that share the columns of figures equally.
        rules: The rows above which LaTeX draws a line.
        key: LaTeX's label.
    """

    title: str
    header: list[str]
    rows: Sequence[Sequence[Cell]]
    notes: list[str] = field(default_factory=list)
    labels: int = 1
    groups: Sequence[str] = ()
    rules: Sequence[int] = ()
    key: str = ""

    def markdown(self) -> str:
        header = self.header.copy()
        for group, columns in self._spans():
            header[columns] = [f"{group} {name}" for name in header[columns]]
        emphasis = {Bold: "**%s**", Italic: "*%s*", Underlined: "<ins>%s</ins>", Marked: "%s"}
        grid = self._grid(header, "pipe", as_markdown, emphasis)
        return "\n\n".join([f"**{as_markdown(self.title)}**", grid, *map(as_markdown, self.notes)])

    def latex(self) -> str:
        """A float that needs the packages `booktabs` and `adjustbox`."""
        emphasis = {
            Bold: r"\textbf{%s}",
            Italic: r"\textit{%s}",
            Underlined: r"\underline{%s}",
            Marked: r"\rlap{\textsuperscript{%s}}",  # Of no width, so that the digits stay in line
        }
        # tabulate's own booktabs format would escape the bold and italics.
        begin, _, header, _, *rows, _, end = self._grid(self.header, "latex_raw", as_latex, emphasis).split(
            "\n"
        )
        kind = "table*" if self.groups and len(self.header) >= WIDE else "table"
        lines = [
            rf"\begin{{{kind}}}[htbp]",
            r"\centering",
            rf"\caption{{{as_latex(' '.join([f'{self.title}.', *self.notes]))}}}",
            *[rf"\label{{{self.key}}}"] * bool(self.key),
            r"\smallskip",
            r"\begin{adjustbox}{max width=\linewidth}",
            begin,
            r"\toprule",
            *self._latex_groups(),
            header,
            r"\midrule",
            *("\\midrule\n" * (number in self.rules) + row for number, row in enumerate(rows)),
            r"\bottomrule",
            end,
            r"\end{adjustbox}",
            rf"\end{{{kind}}}",
        ]
        return "\n".join(lines)

    def _spans(self) -> Iterator[tuple[str, slice]]:
        for number, group in enumerate(self.groups):
            width = (len(self.header) - self.labels) // len(self.groups)
            yield group, slice(self.labels + number * width, self.labels + (number + 1) * width)

    def _latex_groups(self) -> list[str]:
        spans = list(self._spans())
        heads = [rf"\multicolumn{{{at.stop - at.start}}}{{c}}{{{as_latex(group)}}}" for group, at in spans]
        rules = " ".join(rf"\cmidrule(lr){{{at.start + 1}-{at.stop}}}" for _, at in spans)
        return [" & ".join([""] * self.labels + heads) + r" \\", rules] * bool(spans)

    def _grid(
        self, header: list[str], style: str, escape: Callable[[str], str], emphasis: dict[type, str]
    ) -> str:
        def written(cell: Cell) -> str:
            if isinstance(cell, Marked):
                return written(cell.text) + (cell.marks and emphasis[Marked] % escape(cell.marks))
            return cell and emphasis.get(type(cell), "%s") % escape(cell)

        sides = ["left"] * self.labels + ["right"] * (len(header) - self.labels)
        rows = [[*map(written, row)] for row in self.rows]
        return tabulate(rows, [*map(written, header)], style, disable_numparse=True, colalign=sides)


def as_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#$&~])", r"\\\1", " ".join(text.split()))


def as_code(text: str) -> str:
    """Markdown's inline code, fenced by more backticks than the text has in a row."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return (" " * ("`" in text)).join([fence, " ".join(text.split()), fence])


def as_latex(text: str) -> str:
    unjoined = re.split(r"(?<=-)(?=-)", " ".join(text.split()))  # Two hyphens would become a dash.
    return "{}".join(part.translate(str.maketrans(_LATEX)) for part in unjoined)
