"""Showing a batch in a terminal or a log."""

from pathlib import Path

from cle_fft._cli.command import flag_of
from cle_fft._cli.messages import say, tell
from cle_fft.batch import Listener, Outcome
from cle_fft.notes import Note
from cle_fft.pipeline import ProgressBar


class Terminal(ProgressBar, Listener):
    """Shows bars, and a line for each note and outcome."""

    def __init__(self, *, has_bar: bool) -> None:
        """In a log each file has its line, so it needs no count of files."""
        super().__init__(leave=False)
        self._files, self._has_bar = ProgressBar(unit="file"), has_bar
        self._told_of_psfs: set[str] = set()
        self.count = 0

    def listed(self, count: int) -> None:
        self.count = count
        if self._has_bar and count > 1:
            self._files.start("Files", count)

    def noted(self, source: Path, note: Note) -> None:
        # It comes with every file that uses that PSF.
        is_about_psf = note.code.startswith("psf_") and note.code != "psf_too_narrow"
        if note not in self._told_of_psfs:
            is_clear = self.count == 1 or is_about_psf or str(source) in note
            tell("warning" if note.is_warning else "note", "" if is_clear else f"{source}:", note)
        self._told_of_psfs |= {note} if is_about_psf else set()

    def concluded(self, outcome: Outcome) -> None:
        if outcome.status == "failed":
            tell("error", outcome.summary)
        else:
            say(outcome.summary)
        self._files.advance(1)

    def reported(self, page: Path) -> None:
        say(f"Wrote {page}.")

    def name_option(self, option: str) -> str:
        return flag_of(option)

    def close(self) -> None:
        self._files.end()
