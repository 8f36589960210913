"""The options of `gpuseg hierarchy`, which builds and cuts a tree of regions for each picture."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gpuseg.cli import batch, methods, options
from gpuseg.typing import ColorSpace, Criterion, Model


def command(
    inputs: options.Inputs,
    output: options.Output,
    regions: Annotated[
        list[int] | None,
        Option("--regions", "--cut", "-n", min=1, metavar="N", help="Write NAME.cut-N.tif, of N regions. Repeatable."),
    ] = None,
    levels: Annotated[
        list[float] | None,
        Option("--level", metavar="X", help="Write NAME.level-X.tif; 0 is the finest and 1 the coarsest. Repeatable."),
    ] = None,
    sizes: Annotated[
        list[int] | None,
        Option("--size", min=1, metavar="PIXELS", help="Write NAME.size-PIXELS.tif, of this mean size. Repeatable."),
    ] = None,
    markers: Annotated[
        Path | None, Option(metavar="FILE", help="Write NAME.seeded.tif, which spreads this label image's seeds.")
    ] = None,
    criterion: Annotated[
        Criterion,
        Option(help="contour finds objects, ward makes even superpixels, and the others suit textures."),
    ] = "contour",
    compactness: Annotated[
        float, Option(metavar="X", help="With ward, how much shape counts beside colour; 10 is squat.")
    ] = 1.0,
    model: Annotated[Model, Option(help="kl and bhattacharyya compare histograms, or co-occurrences.")] = "iid",
    weighted: Annotated[
        bool, Option("--weighted/--unweighted", help="kl and bhattacharyya weigh by size, or use the scale order.")
    ] = True,
    bins: Annotated[int, Option(metavar="N", help="Histogram cells for each channel.")] = 10,
    alpha: Annotated[
        float, Option(metavar="X", help="With --unweighted, regions below this share of the mean size merge first.")
    ] = 0.15,
    basin: Annotated[
        int | None,
        Option(metavar="PIXELS", help="The least size of the regions to start from: 64, or less for small objects."),
    ] = None,
    scale: Annotated[
        float | None, Option(metavar="PIXELS", help="The objects' width. By default it is measured.")
    ] = None,
    initial: Annotated[Path | None, Option(metavar="FILE", help="Start from the regions of this label image.")] = None,
    color_space: Annotated[
        ColorSpace | None,
        Option(help="Convert three channels to YCbCr, or leave them. By default, if the file calls them RGB."),
    ] = None,
    features: Annotated[
        str | None,
        Option(metavar="FILE|MODEL", help="A network's features, or a model to compute them, such as dinov2."),
    ] = None,
    edges: Annotated[Path | None, Option(metavar="FILE", help="A map of boundary probabilities.")] = None,
    contours: Annotated[bool, Option(help="Write NAME.contours.tif, the level of each border.")] = True,
    tree: Annotated[bool, Option(help="Write NAME.tree.npz, which gpuseg.Tree.load reads.")] = True,
    sheet: Annotated[bool, Option(help="Write NAME.sheet.png, of the most significant partitions.")] = True,
    formats: options.Formats = None,
    preview: options.Preview = False,
    style: options.Style = None,
    table: options.Table = False,
    polygons: options.Polygons = False,
    mask: options.Mask = None,
    value_range: options.ValueRange = None,
    nodata: options.Nodata = None,
    axes: options.Axes = None,
    stack: options.Stack = False,
    channels: options.Channels = None,
    series: options.Series = None,
    backend: options.Backend = "auto",
    workers: options.Workers = None,
    memory: options.Memory = None,
    scratch: options.Scratch = None,
    resume: options.Resume = False,
    shard: options.Shard = None,
    scheduler: options.Scheduler = None,
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    _quiet: options.Quiet = False,
) -> None:
    """Build each picture's hierarchy of partitions, and cut it.

    Without --regions, --level, --size or --markers, the automatic cut is written, as NAME.cut.tif. Each cut's
    preview, table and polygons take its name, as in NAME.cut-12.regions.csv.
    """
    from gpuseg.inputs.overlay_files import check_file
    from gpuseg.jobs.outputs.measurements import check_polygons
    from gpuseg.jobs.tasks.hierarchy import Hierarchy
    from gpuseg.methods.hierarchy.options import TreeOptions, check_level

    chosen = TreeOptions(criterion, model, weighted, bins, alpha, basin, color_space or "ycbcr", scale, compactness)
    for level in levels or ():
        check_level(level)
    if initial is not None:
        check_file(initial, "initial")
    if markers is not None:
        check_file(markers, "markers")
    if features is not None or edges is not None:
        chosen.check_contour("--edges" if features is None else "--features")
    guide, guide_files = (None, []) if features is None else _checked_features(features)
    if edges is not None:
        check_file(edges, "edges")
    if polygons:
        check_polygons()
    task = Hierarchy(
        chosen,
        initial=initial,
        regions=tuple(regions or ()),
        levels=tuple(levels or ()),
        sizes=tuple(sizes or ()),
        markers=markers,
        contours=contours,
        tree=tree,
        sheet=sheet,
        backend=backend,
        preview=options.preview_style(preview, style),
        table=table,
        polygons=polygons,
        color_space=color_space,
        features=guide,
        edges=edges,
        formats=options.label_formats(formats),
    )
    batch.run(
        task,
        inputs,
        output,
        batch.parse_reading(axes, channels, series, mask, value_range, nodata),
        stack=stack,
        workers=workers,
        memory=memory,
        scratch=scratch,
        resume=resume,
        shard=shard,
        scheduler=scheduler,
        report=report,
        overwrite=overwrite,
        also_read=tuple(filter(None, (initial, markers, *guide_files, edges))),
    )


def _checked_features(text: str) -> tuple[Path | str, list[Path]]:
    """A file of features as a path, or a model as its name or its folder's; and the files that they come from."""
    from gpuseg.inputs.overlay_files import check_file
    from gpuseg.io.images.formats import is_picture_folder

    path = Path(text)
    if path.is_file() or is_picture_folder(path):
        check_file(path, "features")
        return path, [path]
    return methods.checked_model(text)
