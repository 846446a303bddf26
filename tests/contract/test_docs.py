"""The manual's examples run, its names can be imported, and its links lead somewhere."""

import dataclasses
import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import pytest

import zoo
from zoo import models, reporting
from zoo.models import Basis, Kernel, Prior, Spec, methods

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# `make docs` runs the examples of these.
WORKED = [ROOT / "docs" / f"{name}.md" for name in runpy.run_path(ROOT / "docs" / "conf.py")["worked_pages"]]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p) and p not in WORKED], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Spec, "known", dict(Spec.known))  # a method that an example defines stays out of the zoo
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), namespace)


@pytest.mark.parametrize("method", [cls for cls in methods().values() if cls.in_zoo], ids=lambda cls: cls.name)
def test_the_manual_shows_each_model_as_its_source_has_it(method):
    bases = ", ".join(base.__name__ for base in method.__bases__)
    source = f"class {method.__name__}({bases}):\n{inspect.getsource(method.build)}"
    assert any(source in page.read_text(encoding="utf-8") for page in PAGES), f"the manual should hold:\n{source}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+\.(?:md|png|py))", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.fixture(scope="module")
def classes():
    """The name of every class in the source, public or not."""
    files = [file for folder in ("models", "zoo") for file in (ROOT / folder).rglob("*.py")]
    return {name for file in files for name in re.findall(r"^class (\w+)", file.read_text(encoding="utf-8"), re.M)}


def exists(dotted):
    try:
        pkgutil.resolve_name(dotted)
    except (ImportError, AttributeError):
        return False
    return True


def unreachable(text, classes):
    """The names that a reader could not import from where the text says or, if it does not say, from anywhere."""
    dotted = re.findall(r"(?<![\w-])zoo(?:\.\w+)+", text)
    quoted = "".join(re.findall(r"^```py\n(.*?)^```", text, re.S | re.M))  # a page may explain the source that it shows
    bare = [name for name in re.findall(r"`(\w+)[`(]", text) if f"{name}(" not in quoted]
    public = {*zoo.__all__, *dir(models), *reporting.__all__}
    of_a_fit = {*dir(zoo.Fit), *(field.name for field in dataclasses.fields(zoo.Fit)), "nc", "html"}
    return [
        *(name for name in dotted if not exists(name)),
        *(name for name in bare if (name in classes or name.startswith("plot_")) and name not in public),
        *(f"fit.{name}" for name in re.findall(r"`fit\.(\w+)", text) if name not in of_a_fit),
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_names_that_the_manual_mentions_are_public(page, classes):
    assert unreachable(page.read_text(encoding="utf-8"), classes) == []


def test_a_name_that_is_not_public_is_noticed(classes):
    text = (
        "`zoo.models.LinearMethod`, `zoo.LinearMethod`, `Ridge(0.1)`, `Absorbed`, `plot_all`, `fit.loo()`, `fit.waic`"
    )
    assert unreachable(text, classes) == ["zoo.LinearMethod", "Absorbed", "plot_all", "fit.waic"]


def test_the_python_reference_has_every_entry_point_method_and_part():
    pages = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs" / "api").glob("*.rst"))
    listed = set(re.findall(r"^\.\. \w+:: ([\w.]+)", pages, re.M))
    parts = [name for name, x in vars(models).items() if isinstance(x, type) and issubclass(x, Basis | Kernel | Prior)]
    own = [cls.__name__ for cls in methods().values() if cls.in_zoo]
    assert {*(f"zoo.{name}" for name in zoo.__all__), *parts, *own} - listed == set()
