"""What the parsers of all commands have in common."""

import argparse
from collections.abc import Callable
from typing import Any


def add_command(
    commands: Any, name: str, run: Callable[[argparse.Namespace], Any], examples: str, **texts: str
) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name, epilog=examples, formatter_class=argparse.RawDescriptionHelpFormatter, **texts
    )
    parser.set_defaults(run=run)
    return parser
