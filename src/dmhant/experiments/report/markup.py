"""Tables as Markdown and as LaTeX, in which any text stays text."""

import re
from dataclasses import dataclass, field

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


class Bold(str):
    """A cell in bold."""


class Italic(str):
    """A cell in italics."""


@dataclass(frozen=True)
class Table:
    """The first `labels` columns are text, set to the left; the others are figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    labels: int = 1

    def markdown(self) -> str:
        def line(cells: list[str]) -> str:
            marks = ({Bold: "**", Italic: "*"}.get(type(cell), "") * bool(cell) for cell in cells)
            return "| " + " | ".join(m + as_markdown(c) + m for m, c in zip(marks, cells, strict=True)) + " |"

        rule = "|" + "---|" * self.labels + "--:|" * (len(self.header) - self.labels)
        grid = "\n".join([line(self.header), rule, *map(line, self.rows)])
        return "\n\n".join([f"**{as_markdown(self.title)}**", grid, *map(as_markdown, self.notes)])

    def latex(self) -> str:
        """A float that needs the packages `booktabs` and `adjustbox`."""

        def line(cells: list[str]) -> str:
            forms = ({Bold: r"\textbf{%s}", Italic: r"\textit{%s}"}.get(type(cell), "%s") for cell in cells)
            return " & ".join(form % as_latex(cell) for form, cell in zip(forms, cells, strict=True)) + r" \\"

        columns = "l" * self.labels + "r" * (len(self.header) - self.labels)
        return "\n".join(
            [
                r"\begin{table}[htbp]",
                r"\centering",
                rf"\caption{{{as_latex(' '.join([f'{self.title}.', *self.notes]))}}}",
                r"\begin{adjustbox}{max width=\linewidth}",
                rf"\begin{{tabular}}{{{columns}}}",
                r"\toprule",
                line(self.header),
                r"\midrule",
                *map(line, self.rows),
                r"\bottomrule",
                r"\end{tabular}",
                r"\end{adjustbox}",
                r"\end{table}",
            ]
        )


def as_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#$&~])", r"\\\1", " ".join(text.split()))


def as_code(text: str) -> str:
    """Markdown's inline code, fenced by more backticks than the text has in a row."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return (" " * ("`" in text)).join([fence, " ".join(text.split()), fence])


def as_latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX))
