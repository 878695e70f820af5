"""What the parsers of all commands have in common."""

import argparse
import os
from collections.abc import Callable, Sequence
from typing import Any

from cle_fft._cli.numbers import Number, Numbers, continues_numbers, is_unit, without_comma


class Parser(argparse.ArgumentParser):
    """Gives a flag the numbers and units that follow it as one value, and leaves it no file."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        return super().parse_known_args(args and self._regrouped(args), namespace)

    def _regrouped(self, arguments: Sequence[str]) -> list[str]:
        words, regrouped = list(arguments), []
        while words and words[0] != "--":
            word = words.pop(0)
            action = self._numeric_action(word)
            if action and words and (continues_numbers(words[0]) or words[0][:1] != "-"):
                word += "=" + words.pop(0)
                while words and _belongs_to(action, words[0]):
                    word += " " + words.pop(0)
            regrouped.append(word)
        return regrouped + words

    def _numeric_action(self, word: str) -> argparse.Action | None:
        """Find it by its flag, which may be abbreviated."""
        for action in self._actions if word.startswith("--") else ():
            is_numeric = isinstance(action.type, Numbers) or action.type is without_comma
            if is_numeric and any(flag.startswith(word) for flag in action.option_strings):
                return action
        return None


def _belongs_to(action: argparse.Action, word: str) -> bool:
    if isinstance(action.type, Number) or action.type is without_comma:
        return is_unit(word) and not os.path.exists(word)
    # An input may follow a single background, and a folder may be named by its date.
    may_be_input = action.dest == "background" or not word[:1].isdigit()
    return continues_numbers(word) and not (may_be_input and os.path.exists(word))


def add_command(
    commands: Any, name: str, run: Callable[[argparse.Namespace], Any], examples: str, **texts: str
) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name, epilog=examples, formatter_class=argparse.RawDescriptionHelpFormatter, **texts
    )
    parser.set_defaults(run=run)
    return parser
