"""Running a job, from the choice of its counts to the final name."""

from cle_fft._batch.job import Job
from cle_fft._batch.journal import Count, Journal, Start
from cle_fft._batch.results import all_counts, recorded, value_ranges, warn_of_losses
from cle_fft._batch.resuming import Policy, earlier_start, with_earlier_tiles
from cle_fft._batch.runners import Runner
from cle_fft._batch.tiles import BarMaker, choose_counts, run_tiles
from cle_fft._io.formats import sink_for
from cle_fft._io.outputs import check_output, publish, writing


def run_job(job: Job, policy: Policy, runner: Runner, make_bar: BarMaker) -> dict[str, Count]:
    """Write the output, and return the iteration count of each group of parts."""
    journal, blanks = Journal(job.output), job.blank_outputs()
    sink = sink_for(journal.growing, blanks)
    with writing(job.output), journal.held():
        start = earlier_start(job, policy)
        if start is None:
            journal.clear()
            sink.create(recorded(job, {}), job.cores)
            counts = choose_counts(job, runner, make_bar)
            start = Start(job.parameters, [list(part.layout.core) for part in job.parts], counts)
            journal.begin(start)
        else:
            job = with_earlier_tiles(job, start)
            sink.reopen()
        run_tiles(job, start.counts, sink, journal.finished_tiles(), journal.add, runner, make_bar)

        tiles = journal.finished_tiles()
        counts = all_counts(job, start.counts, tiles)
        sink.finish(recorded(job, counts), value_ranges(job, tiles))
        check_output(job.output, [], overwrite=policy.overwrite)
        publish(journal.growing, job.output)
    warn_of_losses(job, tiles)
    return counts
