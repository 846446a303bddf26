"""The manual's examples run, and its links lead somewhere."""

import inspect
import re
from pathlib import Path

import pytest

from zoo.models import Spec, methods

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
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
