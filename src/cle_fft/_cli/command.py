"""What the parsers of all commands have in common: flags that come from declared options."""

import argparse
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

from cle_fft.options import Option, Options


class Parser(argparse.ArgumentParser):
    """Gives a flag the numbers and units that follow it as one value, and leaves it no file."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._options_by_flag: dict[str, Option] = {}

    def add_options(self, options: type[Options], without: Collection[str] = ()) -> None:
        """A flag that is not given stays out of the result."""
        groups = defaultdict[str, list[tuple[str, Option]]](list)
        for name, option in options.declared().items():
            groups[option.group] += [] if name in without else [(flag_of(name), option)]
        for title, members in groups.items():
            group = self.add_argument_group(title)
            for flag, option in members:
                kind, how = option.kind, dict[str, Any](action="store_true")
                if option.default is True:
                    how = {"action": argparse.BooleanOptionalAction}
                elif option.default is not False:
                    self._options_by_flag[flag] = option
                    how = {
                        "action": "append" if kind.is_repeated else "store",
                        "type": functools.partial(_read, option),
                        "choices": kind.choices or None,
                        "metavar": kind.metavar and kind.metavar + " ..." * kind.is_several,
                    }
                group.add_argument(flag, default=argparse.SUPPRESS, help=option.explanation, **how)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        return super().parse_known_args(args and self._regrouped(args), namespace)

    def _regrouped(self, arguments: Sequence[str]) -> list[str]:
        words, regrouped = list(arguments), []
        while words and words[0] != "--":
            word = words.pop(0)
            # It may be abbreviated.
            flags = [f for f in self._options_by_flag if word[:2] == "--" and f.startswith(word)]
            kind = self._options_by_flag[min(flags, key=len)].kind if flags and words else None
            if kind and (words[0][:1] != "-" or kind.is_continued_by(words[0])):
                word += "=" + words.pop(0)
                while words and kind.is_continued_by(words[0]):
                    word += " " + words.pop(0)
            regrouped.append(word)
        return regrouped + words


def add_command(
    commands: Any, name: str, run: Callable[..., Any], examples: str, **texts: str
) -> Parser:
    """`run` gets the flags as keywords."""
    parser = commands.add_parser(
        name, epilog=examples, formatter_class=argparse.RawDescriptionHelpFormatter, **texts
    )
    parser.set_defaults(run=run)
    return parser


def flag_of(option: str) -> str:
    return "--" + option.replace("_", "-")


def _read(option: Option, text: str) -> object:
    try:
        return option.kind.read(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
