"""LaTeX to MathML, which browsers typeset with no script and no download."""

import html
import re
import unicodedata
from xml.etree.ElementTree import tostring

from latex2mathml.converter import convert_to_element
from markupsafe import Markup


def mathml(latex: str, *, block: bool) -> Markup:
    # The converter lacks `aligned` and `\arg`, and sets no space between a function's name and a letter.
    known = re.sub(r"\\arg\b", r"\\operatorname{arg}", latex.replace("{aligned}", "{align*}"))
    known = re.sub(r"(\\(?:log|ln|exp|sin|cos|tanh))\b(?!\s*(?:[(\[^_]|\\left|\\big))", r"\1\\,", known)
    root = convert_to_element(known, display="block" if block else "inline")
    del root.attrib["xmlns"]
    root.set("alttext", latex)
    for element in root.iter():
        # The converter leaves entities in the text, and its own serialiser would let a "<" through.
        text, variant = html.unescape(element.text or ""), element.get("mathvariant", "normal")
        element.text = text if variant == "normal" else "".join(_letter(letter, variant) for letter in text)
        if element.tag == "mi" and text in ("~", "∼"):  # \sim, which is a relation and needs its space
            element.tag, element.text = "mo", "∼"
    return Markup(tostring(root, encoding="unicode", method="html"))


def _letter(letter: str, variant: str) -> str:
    """Chromium ignores `mathvariant`, so bold and script letters must be Unicode's own."""
    name = re.sub(r"^(LATIN|GREEK) |LETTER ", "", unicodedata.name(letter, ""))
    face = variant.upper().replace("BOLD-", "BOLD ")
    for candidate in (f"MATHEMATICAL {face} {name}", f"{face} {name}"):
        try:
            return unicodedata.lookup(candidate)
        except KeyError:
            continue
    return letter
