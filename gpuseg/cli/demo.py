"""`gpuseg demo`"""

from pathlib import Path

from gpuseg.cli import batch, options, terminal


def command(
    output: options.Output = Path("gpuseg-demo"),
    backend: options.Backend = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Segment a generated picture, and say where the result is."""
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
    terminal.say("Segmenting a generated picture. The first run after installing takes longer, as it compiles.")
    batch.run(Segment(Options(), "mean", True, backend), [source], output, Reading(), overwrite=overwrite)
    terminal.say(f"The result is {source.with_suffix('.preview.png').absolute()}")
