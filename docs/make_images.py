"""Redraw the plots of the README and the first page, from that page's own code."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

if __name__ == "__main__":
    docs = Path(__file__).parent
    exec("".join(re.findall(r"```python\n(.*?)```", (docs / "index.md").read_text(), re.S)), {})
    for number, name in zip(plt.get_fignums(), ("inclusion", "partial_dependence"), strict=True):
        plt.figure(number).savefig(docs / "images" / f"{name}.png", dpi=90)
