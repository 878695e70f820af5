"""`cle-fft calibrate`."""

from pathlib import Path
from typing import Any

import cle_fft
from cle_fft._cli.command import add_command
from cle_fft._cli.messages import say, tell_remarks
from cle_fft.options import CalibrateOptions

_EXAMPLES = """\
examples:
  cle-fft calibrate beads.czi --bead-size 0.17 -o scope.json --report scope.html
  cle-fft restore tonight/ -o results/ --calibration scope.json"""


def register(commands: Any) -> None:
    parser = add_command(
        commands,
        "calibrate",
        run,
        _EXAMPLES,
        help="measure the microscope's own PSF and its channels' shifts, from beads",
        description="Fit each channel's pupil to a stack of beads, and measure the channels'\n"
        "shifts. The flags of the optics override what the file says.",
    )
    parser.add_argument("beads", type=Path, metavar="BEADS", help="a z stack of sparse beads")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a .json")
    parser.add_argument("--report", type=Path, metavar="FILE", help="NAME.html: a page to file")
    parser.add_argument("--overwrite", action="store_true", help="replace existing outputs")
    parser.add_options(CalibrateOptions, without=["num_psfs", "calibration"])


def run(beads: Path, output: Path, overwrite: bool, report: Path | None, **options: Any) -> None:
    for path, suffixes in ((output, (".json",)), (report, (".html", ".htm"))):
        if path and path.suffix.lower() not in suffixes:
            raise ValueError(f"End the name of {path} in {suffixes[0]}.")
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            cle_fft.io.Protected([beads]).check_output(path, overwrite=overwrite)
    calibration = cle_fft.calibrate(beads, **options)
    tell_remarks(calibration.notes)
    calibration.save(output, overwrite=overwrite)
    say("\n  ".join([f"Wrote {output}.", *(channel.summary for channel in calibration.channels)]))
    if report:
        cle_fft.report.write_calibration(report, calibration)
        say(f"Wrote {report}.")
