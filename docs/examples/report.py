"""From the 1996 American National Election Study to the tables and figures of a paper.

Run ``python docs/examples/report.py FOLDER``, and then ``pdflatex report.tex`` in that folder.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import statsmodels.api as sm

import ordstat
from ordstat import plots
from ordstat.formula.api import ordinal

# Party identification runs from 0, strong Democrat, to 6, strong Republican.
FORMULA = "PID ~ selfLR + age + educ + income + logpopul"
LABELS = {
    "selfLR": "Conservatism",
    "age": "Age",
    "educ": "Education",
    "income": "Income",
    "logpopul": "Log population",
    "cut": "Cut",
}
# The data name no place, so respondents whose places have the same population stand in for one.
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "popul"}}
DOCUMENT = r"""\documentclass{article}
\usepackage[margin=1in]{geometry}
\usepackage{booktabs,graphicx}
\begin{document}
\begin{table}
\caption{Party identification, from strong Democrat (0) to strong Republican (6)}
\input{models}
\end{table}
\clearpage
\input{brant}
\input{marginal_effects}
\begin{figure}[p]
\centering
\includegraphics[width=0.48\linewidth]{slopes_by_cut}
\includegraphics[width=0.48\linewidth]{probabilities}
\includegraphics[width=0.48\linewidth]{cumulative}
\includegraphics[width=0.48\linewidth]{calibration}
\includegraphics[width=\linewidth]{marginal_effects}
\caption{Slopes by cut, probabilities, cumulative curves, calibration and marginal effects}
\end{figure}
\end{document}
"""


def write_report(folder: Path) -> None:
    """Fit the models, and write their tables, their figures and a document that shows them."""
    anes = sm.datasets.anes96.load_pandas().data
    model = ordinal(FORMULA, anes)
    shared = model.fit(**CLUSTERED)
    freed = ordinal(FORMULA, anes, free_features="selfLR").fit(**CLUSTERED)
    selected = model.autofit(**CLUSTERED)
    print("autofit frees", ", ".join(selected.free_features))

    effects = freed.get_margeff()
    tables = {
        "models": ordstat.summary_col(
            [shared, freed, selected],
            model_names=["Ordered logit", "Conservatism freed", "Autofit"],
            regressor_order=[name for name in LABELS if name != "cut"],
            drop_omitted=True,
            labels=LABELS,
        ),
        "brant": shared.brant_test().summary(),
        "marginal_effects": effects.summary(),
    }
    tables["models"].add_text("Errors are clustered by size of place. Cut points are not shown.")
    figures = {
        "slopes_by_cut": plots.slopes_by_cut(freed),
        "probabilities": plots.probabilities(freed, "selfLR"),
        # The curves meet only beyond the ends of the scale, which runs from 1 to 7.
        "cumulative": plots.cumulative(freed, "selfLR", values=[x / 10 for x in range(-20, 101)]),
        "calibration": plots.calibration(freed),
        "marginal_effects": plots.marginal_effects(effects, ["selfLR", "age", "educ"]),
    }

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "report.tex").write_text(DOCUMENT, encoding="utf-8")
    for name, table in tables.items():
        (folder / f"{name}.tex").write_text(table.as_latex(), encoding="utf-8")
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=130)
        plt.close(figure)
    print(tables["models"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the tables and figures")
    write_report(parser.parse_args().folder)
