"""The pipeline behind `restore`, `deconvolve` and `batch`, for front ends of one's own.

A `Pipeline` calibrates a stack into a `Job`. A `Run` has an `Executor` compute the job's tiles,
applies any transforms, and leaves the result in a `Sink`. Calling the pipeline does all that.
"""

from cle_fft._pipeline.job import Job
from cle_fft._pipeline.lenses import SharedPupils
from cle_fft._pipeline.outcome import Outcome
from cle_fft._pipeline.pipeline import Pipeline
from cle_fft._pipeline.progress import Progress, ProgressBar
from cle_fft._pipeline.results import Result
from cle_fft._pipeline.run import Run
from cle_fft._pipeline.sharing import SharedEstimates
from cle_fft._pipeline.sinks import FileSink, Sink
from cle_fft._tiled.executor import Executor

__all__ = [
    "Executor",
    "FileSink",
    "Job",
    "Outcome",
    "Pipeline",
    "Progress",
    "ProgressBar",
    "Result",
    "Run",
    "SharedEstimates",
    "SharedPupils",
    "Sink",
]
