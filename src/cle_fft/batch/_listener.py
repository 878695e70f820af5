"""Who is told how a batch goes."""

from pathlib import Path

from cle_fft.notes import Note
from cle_fft.pipeline import Outcome, Progress


class Listener(Progress):
    """Follows a batch, and ignores all. `noted` and `concluded` may come from another thread."""

    def listed(self, count: int) -> None:
        """This many inputs are to be opened."""

    def noted(self, source: Path, note: Note) -> None:
        """What is known before an input is computed comes at once, and the rest at its end."""

    def concluded(self, outcome: Outcome) -> None:
        """It is called for each input that is opened, in their order."""

    def reported(self, page: Path) -> None:
        """The page of the whole batch is written."""

    def name_option(self, option: str) -> str:
        """Return the front end's word for an option, for that page."""
        return option
