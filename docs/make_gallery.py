"""Run the analyses in examples/gallery, and write each as a page with its output and its figures.

python docs/make_gallery.py [NAME ...]
"""

import re
import sys
from pathlib import Path

import jupytext
import nbformat
from nbconvert import MarkdownExporter
from nbconvert.preprocessors import ExecutePreprocessor
from nbconvert.writers import FilesWriter
from traitlets.config import Config

PAGES = Path(__file__).parent / "gallery"
SCRIPTS = Path(__file__).parents[1] / "examples" / "gallery"

# A page shows each warning without the path of its file. It has no log and no progress bars.
SETUP = r"""
import logging, textwrap, warnings
logging.disable(logging.INFO)
warnings.filterwarnings("ignore", 'install "ipywidgets"')
warnings.formatwarning = lambda x, kind, *_: textwrap.fill(f"{kind.__name__}: {x}", 100) + "\n"
"""
TEMPLATE = """\
{% extends "index.md.j2" %}
{% macro printed(text) %}{% if text.strip() %}
```text
{{ text.rstrip() }}
```
{% endif %}{% endmacro %}
{% block stream %}{{ printed(output.text) }}{% endblock %}
{% block data_html %}{{ printed(output.data["text/plain"]) }}{% endblock %}
{% block data_text %}{{ printed(output.data["text/plain"]) }}{% endblock %}
{% block data_png %}
![{{ cell.metadata.title }}](images/{{ output.metadata.filename }})
{% endblock %}
"""


def run(script):
    notebook = jupytext.read(script)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(SETUP))
    local = Config({"KernelManager": {"transport": "ipc"}})
    ExecutePreprocessor(config=local, coalesce_streams=True).preprocess(notebook)
    del notebook.cells[0]
    return notebook


def write(notebook, name):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    figures = [output for output in outputs if "image/png" in output.get("data", {})]
    for number, figure in enumerate(figures, 1):
        figure.metadata.filename = f"{name}_{number}.png"
    exporter = MarkdownExporter(raw_template=TEMPLATE)
    text, resources = exporter.from_notebook_node(notebook, {"output_files_dir": "images"})
    text += f"\n*This page is made by running `examples/gallery/{name}.py`.*\n"
    text = re.sub(r"\n{3,}", "\n\n", re.sub(r" +\n", "\n", text))
    FilesWriter(build_directory=str(PAGES)).write(text, resources, name)


if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(script.stem for script in SCRIPTS.glob("*.py")):
        write(run(SCRIPTS / f"{name}.py"), name)
