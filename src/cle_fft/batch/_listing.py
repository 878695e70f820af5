"""Which files a batch reads, and what it calls its outputs and its report."""

from collections.abc import Sequence
from pathlib import Path

from cle_fft import io
from cle_fft.notes import Note, invalid
from cle_fft.options import CommandOptions
from cle_fft.pipeline import FileSink

_PAGES = (".html", ".htm")
_PICTURES = (".png", ".jpg", ".pdf", ".svg")
# As in the page.
_SIGNATURE = b'<meta name="generator" content="cle-fft '
_MAX_NAMED = 10


class Listing:
    """Making one checks the names, and makes the folders to write in unless it is a dry run."""

    def __init__(
        self, paths: Sequence[Path], output: Path, options: CommandOptions, beside: Sequence[Path]
    ) -> None:
        """`beside` are the files that are read for every input."""
        report, kind = options.report, options.report and options.report.suffix.lower()
        if report and kind not in (*_PAGES, *_PICTURES):
            raise ValueError(
                f"{report} is no picture's name, nor a page's. End it in .html for the full "
                "report, or in .png, .jpg, .pdf or .svg."
            )
        self.page = report if kind in _PAGES else None
        self.picture = None if self.page else report
        if not paths:
            raise ValueError("There is no input. Give a file or a folder.")
        self.inputs, left_out = io.find_inputs(paths, options.sequence, beside)
        is_single = len(paths) == 1 and not io.Input.is_folder(paths[0])
        is_single = len(self.inputs) == 1 if options.sequence else is_single
        if self.picture and not is_single:
            text = "As a picture, {report} draws one input. End its name in .html."
            raise invalid(text)
        self.protected = io.Protected([*beside, *(p for one in self.inputs for p in one.paths)])

        self.folder = None if _names_a_file(output, is_single, options) else output
        kind = options.format or ("ome-zarr" if options.zarr_version else "ome-tiff")
        ending = f"_{options.suffix}{io.SUFFIXES[kind]}"
        self.outputs = [output / (s.name + ending) if self.folder else output for s in self.inputs]
        expected = {path.resolve() for path in (output, *self.outputs, *paths)}
        # Why each other entry of the input folders is left out.
        self.left_out: dict[Path, Note] = {
            path: note for path, note in left_out.items() if path.resolve() not in expected
        }
        if not self.inputs:
            reasons = list(self.left_out.values())[:_MAX_NAMED]
            raise FileNotFoundError(" ".join([f"{paths[0]} holds no image to process.", *reasons]))
        FileSink(self.outputs[0], options)  # It checks the format.
        if self.folder:
            folders = [source.path for source in self.inputs if source.path.is_dir()]
            io.Protected(folders).check_overlap(self.outputs[0])
            if not options.dry_run:
                output.mkdir(parents=True, exist_ok=True)
        if report and not report.parent.exists():
            self.protected.check_overlap(report)
            if options.dry_run:
                self.page = self.picture = None
            else:
                report.parent.mkdir(parents=True)
        if self.page:
            # A resumed batch brings its own page up to date.
            is_ours = options.resume and self.page.is_file() and _SIGNATURE in _start_of(self.page)
            self.protected.check_output(self.page, overwrite=options.overwrite or is_ours)


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)


def _names_a_file(output: Path, is_single: bool, options: CommandOptions) -> bool:
    """Raise if it suits neither a file nor a folder."""
    named_format = io.format_of(output)
    if named_format and not is_single:
        raise invalid(
            "There are several inputs, so {output} takes a folder, not {name}.", name=output.name
        )
    if named_format and options.format not in (None, named_format):
        raise invalid(
            "The name {name} means {kind}. Drop {format}.", name=output.name, kind=named_format
        )
    has_suffix = is_single and output.suffix[1:2].isalpha() and not output.is_dir()
    if not named_format and (output.is_file() or has_suffix):
        raise ValueError(
            f"End the name of {output} in .ome.tif, .tif (ImageJ) or .ome.zarr, or name a folder."
        )
    return bool(named_format)
