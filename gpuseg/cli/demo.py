"""`gpuseg demo`"""

from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from gpuseg.cli import batch, options, terminal


def command(
    output: options.Output = Path("gpuseg-demo"),
    backend: options.Backend = "auto",
    overwrite: options.Overwrite = False,
    _quiet: options.Quiet = False,
) -> None:
    """Segment a generated picture, and say how long that took and where the result is."""
    from gpuseg.benchmark.pictures import photograph
    from gpuseg.io.previews import write_png
    from gpuseg.jobs.outputs.fingerprints import Source
    from gpuseg.jobs.outputs.transaction import Provenance, Transaction
    from gpuseg.jobs.scheduling.running import require_backend
    from gpuseg.jobs.tasks.segment import Segment
    from gpuseg.jobs.work import Reading
    from gpuseg.methods.merging import Options

    require_backend(backend)
    options.check_output(output)
    with Transaction(output / "gpuseg-demo", "demo", Provenance(Source()), overwrite) as transaction:
        write_png(transaction.path(".png"), photograph(720, 1280))
        (source,) = transaction.commit()

    def seconds_to_segment(folder: Path) -> float:
        start = perf_counter()
        batch.run(Segment(Options(), "mean", True, backend), [source], folder, Reading(), overwrite=overwrite)
        return perf_counter() - start

    terminal.say("Compiling. This takes some seconds after installing; later runs only load the code.")
    with TemporaryDirectory(dir=output) as trial, redirect_stdout(StringIO()):
        with_compiling = seconds_to_segment(Path(trial))
    segmenting = seconds_to_segment(output)
    terminal.say(f"Compiling or loading the code took {max(with_compiling - segmenting, 0):.1f} s.")
    terminal.say(f"Segmenting took {segmenting:.2f} s, with reading the picture and writing the results.")
    terminal.say(f"The result is {source.with_suffix('.preview.png').absolute()}")
