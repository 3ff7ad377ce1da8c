"""Redraw the manual's plots from the pages' own code, which also prints the output they show."""

import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt

IMAGES = {  # the figures of each page, in order; None for one that is not shown
    "index": [None, "inclusion", "partial_dependence"],
    "paper": ["importance", "local_effects"],
    "survival": ["survival", None, "survival_calibration"],
    "effects": [None, "pair"],
}

if __name__ == "__main__":
    docs = Path(__file__).parent
    for page in sys.argv[1:] or IMAGES:
        names = {}
        for code in re.findall(r"```python\n(.*?)```", (docs / f"{page}.md").read_text(), re.S):
            exec(code, names)
            plt.figure()  # shap draws on the current one
        figures = [figure for figure in map(plt.figure, plt.get_fignums()) if figure.axes]
        for figure, name in zip(figures, IMAGES[page], strict=False):
            if name:
                figure.savefig(docs / "images" / f"{name}.png", dpi=90)
        plt.close("all")
