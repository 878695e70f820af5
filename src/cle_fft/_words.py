"""Text for users, as Python, the command line and the widgets share it."""

import string
from collections.abc import Callable, Iterable
from typing import Self


def explained(error: BaseException) -> str:
    is_ours = isinstance(
        error, ValueError | TypeError | OSError | MemoryError | RuntimeError | Warning
    )
    return str(error) if is_ours and str(error) else f"{type(error).__name__}: {error}"


def format_shape(values: Iterable[float | None]) -> str:
    """Write a shape or a voxel size, as in 0.3x?x0.1."""
    return "x".join("?" if one is None else f"{one:.{9 if one % 1 == 0 else 4}g}" for one in values)


class Message(str):
    """The text of an error or a note that names options, without knowing who set them.

    In the template, a field that `values` does not fill is an option, by its name in Python. Each
    front end has its own word for it. The values stay text, whatever braces they hold.

    >>> message = Message("{path} has no voxel size. Give it with {voxel_size}.", path="{a}.tif")
    >>> message
    '{a}.tif has no voxel size. Give it with voxel_size.'
    >>> message.worded(lambda option: "--" + option.replace("_", "-"))
    '{a}.tif has no voxel size. Give it with --voxel-size.'
    """

    _template: str
    _values: dict[str, object]

    def __new__(cls, template: str, /, **values: object) -> Self:
        message = super().__new__(cls, _filled(template, values, str))
        message._template, message._values = template, values
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, object]]:
        return (self._template,), self._values

    def worded(self, name_option: Callable[[str], str]) -> str:
        return _filled(self._template, self._values, name_option)


def list_options(*names: str) -> Message:
    """Return options whose names are known only at run time, as a value for another message."""
    return Message(", ".join(f"{{{name}}}" for name in names))


def worded(text: object, name_option: Callable[[str], str]) -> str:
    """Return a note, a warning or an error as text, in a front end's words for the options."""
    if isinstance(text, BaseException):
        is_message = len(text.args) == 1 and isinstance(text.args[0], Message)
        return text.args[0].worded(name_option) if is_message else explained(text)
    return text.worded(name_option) if isinstance(text, Message) else str(text)


def _filled(template: str, values: dict[str, object], name_option: Callable[[str], str]) -> str:
    options = {name for _, name, _, _ in string.Formatter().parse(template) if name} - set(values)
    nested = {
        name: value.worded(name_option) if isinstance(value, Message) else value
        for name, value in values.items()
    }
    return template.format(**nested, **{name: name_option(name) for name in options})
