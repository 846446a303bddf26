"""A Sphinx extension that runs a page's `python` blocks in order, as a notebook would, and shows what each gives.

Under a block go what it printed, the value of its last line, and a link to each report that it wrote. The pages need
no markup for this, so they stay plain Markdown.
"""

import ast
import contextlib
import io
import shutil
import tempfile
import time
import traceback
from collections.abc import Iterator
from html import escape
from importlib import resources
from pathlib import Path
from unittest import mock

import pandas as pd
from docutils import nodes
from matplotlib.figure import Figure
from sphinx.application import Sphinx
from sphinx.util import logging

from zoo.models import Spec
from zoo.reporting import figure
from zoo.runtime.results import Displayed

logger = logging.getLogger(__name__)


def setup(app: Sphinx) -> None:
    app.add_config_value("worked_pages", [], "env")
    app.connect("doctree-read", run_page)


def run_page(app: Sphinx, page: nodes.document) -> None:
    name = app.env.docname
    if name not in app.config.worked_pages:
        return
    started, namespace = time.perf_counter(), {"__name__": "__main__"}
    blocks = [block for block in page.findall(nodes.literal_block) if block.get("language") == "python"]
    # A method that one page defines is not in the zoo on the next.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), mock.patch.dict(Spec.known):
        for block in blocks:
            try:
                with contextlib.redirect_stdout(io.StringIO()) as printed:
                    value = run_block(block, namespace)
                outputs = [*as_text(printed.getvalue()), *as_nodes(value, block), *published(Path(app.outdir), name)]
            except Exception:  # Sphinx would take it for a bug of its own, and not say which page
                logger.error(f"this example failed\n{traceback.format_exc()}", location=block)
                return
            block.parent.insert(block.parent.index(block) + 1, outputs)
    logger.info(f"{name}: its examples ran in {time.perf_counter() - started:.0f} s")


def run_block(block: nodes.literal_block, namespace: dict[str, object]) -> object:
    """The value of the block's last line, if that is an expression. A traceback names the page and its line."""
    code = ast.increment_lineno(ast.parse(block.astext()), block.line)
    last = code.body.pop() if isinstance(code.body[-1], ast.Expr) else None
    exec(compile(code, block.source, "exec"), namespace)
    return last and eval(compile(ast.Expression(last.value), block.source, "eval"), namespace)


def as_text(text: str) -> list[nodes.Node]:
    return [as_html(f'<pre class="output">{escape(text.rstrip())}</pre>')] if text else []


def as_nodes(value: object, block: nodes.literal_block) -> list[nodes.Node]:
    match value:
        case None | Path():
            return []
        case Figure():
            return [in_report_style(figure(value, "", alt=f"The figure of {block.astext().splitlines()[-1]}"))]
        case Displayed() if markup := value._repr_html_():
            return [in_report_style(markup)]
        case pd.DataFrame():
            table = value.to_html(border=0, classes="docutils", float_format="{:.4g}".format)
            return [as_html(f'<div class="output table-wrapper">{table}</div>')]
    return as_text(repr(value))


def in_report_style(markup: str) -> nodes.Node:
    """A shadow root keeps the reports' styles, which make panels reflow on a phone, apart from the theme's."""
    css = (resources.files("zoo.reporting") / "html" / "page.css").read_text(encoding="utf-8")
    shadow = f'<template shadowrootmode="open"><style>{css}</style>{markup}</template>'
    return as_html(f'<div class="output report">{shadow}</div>')


def published(site: Path, page: str) -> Iterator[nodes.Node]:
    """Move each report in the working folder into the site, and link to it."""
    for report in sorted(Path().glob("*.html")):
        address = Path("examples", page, report.name)
        (site / address).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(report, site / address)
        yield as_html(f'<p class="output">Open <a href="{escape(address.as_posix())}">{escape(report.name)}</a></p>')


def as_html(markup: str) -> nodes.Node:
    return nodes.raw("", markup, format="html")
