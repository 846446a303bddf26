"""Any text gives a model or a ValueError, and a model's text gives the model back."""

import dataclasses

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from zoo.models import Method, Spec, as_method, methods

SPECS = {name: cls for name, cls in Spec.known.items() if cls.__module__.startswith("zoo.")}
LITERALS = [
    *["0", "1", "2", "-1", "0.5", "1e-320", "1e308", "1e999", "9" * 400, "1j", "True", "None", "..."],
    *["''", "'tanh'", "'1 year'", "'nan days'", "b'x'", "()", "(1, 2.0)", "[[1], []]", "{}", "{1: 2}"],
]


def model_or_refusal(text):
    try:
        model = as_method(text)
    except ValueError as error:
        assert 0 < len(str(error)) < 1000
    else:
        assert isinstance(model, Method)
        assert as_method(repr(model)) == model
        assert hash(as_method(repr(model))) == hash(model)


def calls(values, classes):
    """Calls of known specs under their own keywords, so that the text gets as far as their checks."""

    def call(cls):
        names = [field.name for field in dataclasses.fields(cls)] or ["none"]
        keywords = st.dictionaries(st.sampled_from(names), values, max_size=3)
        return keywords.map(lambda given: f"{cls.__name__}({', '.join(map('='.join, given.items()))})")

    return st.sampled_from(list(classes)).flatmap(call)


VALUES = st.recursive(
    st.sampled_from([*LITERALS, *SPECS]),
    lambda inner: calls(inner, SPECS.values()) | st.tuples(inner, st.sampled_from("+*,-"), inner).map("".join),
    max_leaves=5,
)


@settings(max_examples=300)
@given(calls(VALUES, methods().values()))
def test_any_call_of_a_method(text):
    model_or_refusal(text)


@settings(max_examples=200)
@given(st.text() | st.lists(st.sampled_from([*SPECS, *methods(), *"()[]=,+*.'\\\n\0 1"])).map("".join))
@example("GP(" * 500 + ")" * 500)
@example("GP(kernel=" + "SE()+" * 5000 + "SE())")
@example("GP(kernel=" + "*".join(["(SE()+Linear())"] * 30) + ")")
@example("-" * 100_000 + "1(")
@example("Ridge(**{})")
@example("Ridge(penalty=" + "9" * 5000 + ")")
@example("Ridge(\ud800)")
def test_any_text(text):
    model_or_refusal(text)


@pytest.mark.parametrize("cls", SPECS.values(), ids=list(SPECS))
def test_any_value_in_any_field_is_refused_or_survives_its_repr(cls):
    from zoo.models.core.spec import parse

    for field in dataclasses.fields(cls):
        for value in [*LITERALS, "SE()", "Gamma(1, 1)", "Polynomial(2)", "Ridge()"]:
            try:
                spec = parse(f"{cls.__name__}({field.name}={value})")
            except ValueError:
                continue
            assert parse(repr(spec)) == spec


def test_text_is_never_run(tmp_path):
    path = str(tmp_path / "ran")
    for text in (f"open({path!r}, 'w')", f"Ridge(penalty=open({path!r}, 'w'))", f"Ridge(f'{{open({path!r}, \"w\")}}')"):
        with pytest.raises(ValueError):
            as_method(text)
    assert not list(tmp_path.iterdir())
