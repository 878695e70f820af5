"""Lines for the user, which tear no progress bar."""

import sys
from collections.abc import Iterable

from tqdm import tqdm

from cle_fft._cli.command import flag_of
from cle_fft.notes import Note, worded


def say(text: str) -> None:
    tqdm.write(text)
    sys.stdout.flush()


def tell(kind: str, *sentences: object) -> None:
    """Write an error, a warning or a note as one line."""
    text = " ".join(worded(sentence, flag_of) for sentence in sentences)
    tqdm.write(f"cle-fft: {kind}: {' '.join(text.split())}", sys.stderr)


def tell_remarks(notes: Iterable[Note]) -> None:
    """Write those of a call's notes that it has not warned of."""
    for note in notes:
        if not note.is_warning:
            tell("note", note)
