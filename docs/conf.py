"""How Sphinx builds the manual. `make docs` runs it, and any warning is an error."""

import logging
import sys
from importlib.metadata import version as installed
from pathlib import Path

sys.path.append(str(Path(__file__).parent / "_sphinx"))
logging.basicConfig(level=logging.WARNING)  # or a package of the theme's has every library log at INFO

project = html_title = "bayes-zoo"
release = installed(project)
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "worked_examples"]

# The site runs these pages' examples, and shows what they print and draw. The tests run those of every other page.
worked_pages = [
    "tutorial",
    "derivation",
    "which-sampler",
    "effect",
    "repeated-measures",
    "forecasting",
    "diagnosing",
    "extending",
    "teaching",
]

myst_heading_anchors = 4

default_role = "literal"  # docstrings use backticks as Markdown does
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_param = False  # so that arguments that are described together stay together
smartquotes = False  # so that "auto" can be pasted into code

html_theme = "furo"
html_static_path = ["_sphinx/manual.css"]
html_css_files = ["manual.css"]
html_copy_source = html_show_copyright = False
