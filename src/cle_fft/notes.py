"""What cle-fft says beside a result, and errors that name options in any front end's words."""

import contextlib
import inspect
import string
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Literal, Self, get_args

__all__ = ["Message", "Note", "NoteWarning", "collecting", "worded"]
RemarkCode = Literal[
    "axes_assumed", "direction_found", "left_out", "numbered_planes", "output_kept",
    "output_temporary", "psf_assumed", "psf_chosen", "psf_fitted", "psf_prepared", "psf_resampled",
    "recomputed",
]  # fmt: skip
# These cast doubt on a result.
WarningCode = Literal[
    "axes_turned", "background_too_high", "deconvolved_already", "direction_unsure",
    "drift_unmeasured", "dynamic_range", "earlier_warning", "estimates_unread", "file_incomplete",
    "format_unread", "gain_contradicted", "input_blank", "input_saturated", "iteration_cap",
    "mode_unknown", "negative_values", "no_noise", "not_finite", "not_raw", "output_outdated",
    "output_rounded", "output_saturated", "position_left_out", "psf_is_image", "psf_off_centre",
    "psf_pedestal", "psf_too_narrow", "psf_undersampled", "psf_wavelength", "report_doubtful",
    "report_failed", "shift_unknown", "single_precision", "slow_path",
]  # fmt: skip
Code = RemarkCode | WarningCode

_LIBRARY_MODULES = ("cle_fft", "pyclesperanto_prototype", "contextlib")
_collector: ContextVar[list["Note"] | None] = ContextVar("collector", default=None)


class Message(str):
    """Text that names options, without knowing who set them.

    In the template, a field that `values` does not fill is an option, by its name in Python. Each
    front end has its own word for it. The values stay text, whatever braces they hold.

    >>> message = Message("{path} has no voxel size. Give it with {voxel_size}.", path="{a}.tif")
    >>> message
    '{a}.tif has no voxel size. Give it with voxel_size.'
    >>> worded(message, lambda option: "--" + option.replace("_", "-"))
    '{a}.tif has no voxel size. Give it with --voxel-size.'
    """

    # With the values filled in, and only the options left.
    template: str

    def __new__(cls, template: str, /, **values: object) -> Self:
        formatter, filled = string.Formatter(), ""
        for literal, name, form, conversion in formatter.parse(template):
            filled += _escaped(literal)
            if name not in values:
                filled += f"{{{name}}}" if name else ""
            elif isinstance(value := values[name], Message):
                filled += value.template
            else:
                filled += _escaped(format(formatter.convert_field(value, conversion), form or ""))
        message = super().__new__(cls, _with_options(filled, str))
        message.template = filled
        return message

    def __getnewargs__(self) -> tuple[str, ...]:  # type: ignore[override]
        return (self.template,)


class Note(Message):
    """What the user should know about a result: text, with a `code` for programs.

    >>> note = Note("iteration_cap", "It reached {max_iterations}.")
    >>> note, note.code, note.is_warning
    ('It reached max_iterations.', 'iteration_cap', True)
    """

    code: Code

    def __new__(cls, code: Code, template: str, /, **values: object) -> Self:
        note = super().__new__(cls, template, **values)
        note.code = code
        return note

    def __getnewargs__(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.code, self.template

    @classmethod
    def of(cls, code: Code, text: str) -> Self:
        """Take text that is complete, whatever braces it holds."""
        return cls(code, "{text}", text=text)

    @property
    def is_warning(self) -> bool:
        """Whether it casts doubt on the result."""
        return self.code in get_args(WarningCode)


class NoteWarning(RuntimeWarning):
    """A note on a result, and not on speed, as a Python warning. Its argument is the `Note`."""


def tell(*notes: Note, insist: bool = False) -> None:
    """Pass notes to whoever collects them.

    If nobody does, those that cast doubt become Python warnings; with `insist`, all do.
    """
    if (collector := _collector.get()) is not None:
        collector.extend(note for note in dict.fromkeys(notes) if note not in collector)
        return
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARY_MODULES:
        level, frame = level + 1, frame.f_back
    for note in notes:
        if note.is_warning or insist:
            kind = RuntimeWarning if note.code == "slow_path" else NoteWarning
            warnings.warn(kind(note), stacklevel=level)


def tell_of(code: Code, text: str) -> None:
    tell(Note.of(code, text))


def invalid(template: str, /, **values: object) -> ValueError:
    """Return an error whose text is a `Message`."""
    return ValueError(Message(template, **values))


@contextlib.contextmanager
def collecting(notes: list[Note] | None = None) -> Iterator[list[Note]]:
    """Gather this thread's notes in a list, each once, instead of warning of them."""
    notes = [] if notes is None else notes
    token = _collector.set(notes)
    try:
        yield notes
    finally:
        _collector.reset(token)


def list_options(*names: str) -> Message:
    """Return options whose names are known only at run time, as a value for another message."""
    return Message(", ".join(f"{{{name}}}" for name in names))


def message_of(error: BaseException) -> str:
    """Return an error's text, as a `Message` if it is one."""
    if len(error.args) == 1 and isinstance(error.args[0], Message):
        return error.args[0]
    is_ours = isinstance(
        error, ValueError | TypeError | OSError | MemoryError | RuntimeError | Warning
    )
    return str(error) if is_ours and str(error) else f"{type(error).__name__}: {error}"


def worded(text: object, name_option: Callable[[str], str]) -> str:
    """Return a note or an error as text, in a front end's words for the options."""
    text = message_of(text) if isinstance(text, BaseException) else text
    return _with_options(text.template, name_option) if isinstance(text, Message) else str(text)


def format_shape(values: Iterable[float | None]) -> str:
    """Write a shape or a voxel size, as in 0.3x?x0.1."""
    return "x".join("?" if n is None else f"{n:.{9 if n % 1 == 0 else 4}g}" for n in values)


def _with_options(template: str, name_option: Callable[[str], str]) -> str:
    parts = string.Formatter().parse(template)
    return "".join(literal + (name_option(name) if name else "") for literal, name, _, _ in parts)


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
