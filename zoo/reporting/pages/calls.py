"""The call that repeats a run: a shell command if all that it took came from files, and otherwise Python."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from zoo.diagnostics.diagnosis import listed
from zoo.inference.commands import option, shell
from zoo.inference.samplers import Sampler
from zoo.models import Spec
from zoo.tables import Data

POSITIONAL = ("subject", "model", "models", "data")  # in Python; the other options are keywords
FROM_STDIN = "The table came from standard input, so pipe it in again."


@dataclasses.dataclass(frozen=True)
class Call:
    """`zoo.<name>` on `data`, with `options` as its keywords. An object in memory is `...`, or a function."""

    name: str
    data: Data | None
    options: Mapping[str, object]
    models: Sequence[object] = ()  # those that `options` give as text, since the shell knows no class of the user's
    unrecorded: Sequence[str] = ()  # keywords of which the result keeps no record

    @property
    def in_shell(self) -> bool:
        return not (self._in_memory or self._own_classes)

    @property
    def text(self) -> str:
        return self._shell() if self.in_shell else self._python()

    @property
    def needs(self) -> list[str]:
        """What the reader must supply before `text` will run, in sentences."""
        said = []
        if names := self._in_memory:
            were, them = ("were", "them") if len(names) > 1 else ("was", "it")
            said.append(
                f"Here {listed([f'“{name}”' for name in names], len(names))} {were} given from Python, and this page"
                f" does not hold {them}. Define {them} as before."
            )
        if self._own_classes:
            said.append(f"First define your own {listed(self._own_classes)}, which the zoo does not have.")
        if self.data is not None and self.data.source == "-":
            said.append(FROM_STDIN)
        if self.unrecorded:
            keywords = listed(self.unrecorded, len(self.unrecorded))
            said.append(f"This page does not record {keywords}: if the run was given any of those, add them.")
        return said

    @property
    def _given(self) -> dict[str, object]:
        given = {name: value for name, value in self.options.items() if value is not None}
        return {name: str(x) if isinstance(x, Sampler) else ... if callable(x) else x for name, x in given.items()}

    @property
    def _in_memory(self) -> list[str]:
        names = ["data"] if self.data is not None and self.data.source is None else []
        return names + [name for name, value in self._given.items() if value is ...]

    @property
    def _own_classes(self) -> list[str]:
        return list(dict.fromkeys(type(spec).__name__ for spec in _specs(self.models) if not spec.in_zoo))

    def _shell(self) -> str:
        pairs = list(self.data.options.items()) if self.data is not None else []
        for name, value in self._given.items():  # a list of models or samplers is one flag, repeated
            pairs += [(name.removesuffix("s"), each) for each in value] if isinstance(value, list) else [(name, value)]
        file = [] if self.data is None else [self.data.source]
        return shell(self.name, *file, *(word for pair in pairs for word in option(*pair)))

    def _python(self) -> str:
        written = {name: name if value is ... else repr(value) for name, value in self._given.items()}
        arguments = [written.pop(name) for name in POSITIONAL if name in written]
        if self.data is not None:
            arguments.append(self._reading(self.data))
        if problems := written.pop("problems", None):
            arguments.append(f"{{name: zoo.problems[name] for name in {problems}}}")
        return f"zoo.{self.name}({', '.join([*arguments, *(f'{name}={text}' for name, text in written.items())])})"

    @staticmethod
    def _reading(data: Data) -> str:
        keywords = "".join(f", {name}={value!r}" for name, value in data.options.items())
        return "data" if data.source is None else f"zoo.read({data.source!r}{keywords})"


def _specs(value: object) -> Iterator[Spec]:
    """Every spec in `value`, however deep."""
    if isinstance(value, Spec):
        yield value
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, list | tuple):
        for each in value:
            yield from _specs(each)
