"""A backtest's figures as rows, and in words."""

from typing import Any

from dmhant.util.text import counted, plain_table

FIGURES = {
    "msle": "MSLE",
    "msle_less_ours": "MSLE less the forecast's",
    "interval": "80% interval",
    "anyone": "Anyone joins",
    "recall@10": "Recall@10",
    "recall@100": "Recall@100",
}
INTERVAL = {
    "coverage": "coverage",
    "coverage_large": "coverage, forecast of 10 or more",
    "coverage_small": "coverage, smaller forecast",
}


def backtest_rows(found: dict[str, Any]) -> list[dict[str, Any]]:
    """Each figure's mean over cascades, with its 95% interval."""
    return [
        {"Figure": title, "Method": INTERVAL.get(name, name)}
        | {key.capitalize(): "" if value is None else value for key, value in figure.items()}
        for key, title in FIGURES.items()
        for name, figure in found[key].items()
        if figure["cascades"]
    ]


def backtest_text(found: dict[str, Any]) -> str:
    deciles = [
        {
            "Decile": number,
            "Mean chance": f"{decile['chance']:.4f}",
            "Predicted": f"{decile['predicted']:,.1f}",
            "Observed": decile["observed"],
        }
        for number, decile in enumerate(found["calibration"], 1)
    ]
    parts = [
        f"{counted(found['cascades'], 'test cascade')}, with {counted(found['joiners'], 'further joiner')}. "
        "MSLE is of log2(1 + joiners). Low and High bound a 95% interval over cascades.",
        plain_table(backtest_rows(found), ".3f"),
        "Joiners among each cascade's 100 likeliest users:",
        plain_table(deciles, right=["Mean chance", "Predicted"]),
    ]
    return "\n\n".join(parts)
