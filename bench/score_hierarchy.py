"""Score a criterion on BSDS500 or on nuclei, through the public interface.

python -m bench.score_hierarchy BSDS500 [--enlarge 4] [--grey] [--criterion kl] [--features dinov2] [--edges 2]
python -m bench.score_hierarchy NUCLEI --nuclei [--tile 8] [--contrast 0.25]
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import gpuseg
from bench import datasets
from bench.contour_examples import blurred_borders
from bench.objects import mean_f1s
from gpuseg import metrics

LEVELS = np.linspace(0.2, 0.8, 13)
NAMES = ("covering", "rand_index", "variation_of_information")
WATERSHEDS = ("area", "volume", "dynamics")
WATERSHED_COUNTS = (2, 3, 4, 6, 8, 11, 15, 20, 30)
WATERSHED_HEIGHTS = (0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)  # of the highest


class Cut(NamedTuple):
    tables: list[metrics.Overlap]
    labels: Callable[[], np.ndarray]  # only the cuts that are reported are drawn


def regrouped(finest: list[metrics.Overlap], owners: np.ndarray) -> list[metrics.Overlap]:
    """A cut's overlap tables, from those of its basins."""
    return [table.tally(owners[table.segments], table.regions, table.shared) for table in finest]


def overlaps_by_count(tree: gpuseg.Tree, truths: list[np.ndarray]):
    finest = metrics.overlap(tree.basins, truths)
    return cache(lambda regions: regrouped(finest, tree.owners(regions)[1:]))


def watershed_cuts(edges: np.ndarray, truths: list[np.ndarray]) -> dict[str, Cut]:
    """Higra's watershed hierarchies of an edge map, each cut at several counts and heights."""
    import higra

    graph, cuts = higra.get_4_adjacency_graph(edges.shape), {}
    weights = higra.weight_graph(graph, edges, higra.WeightFunction.mean)
    basins = higra.make_region_adjacency_graph_from_labelisation(graph, higra.labelisation_watershed(graph, weights))
    finest = metrics.overlap(basins.vertex_map.reshape(edges.shape) + 1, truths)
    firsts = np.unique(basins.vertex_map, return_index=True)[1]
    for name in WATERSHEDS:
        tree, heights = getattr(higra, f"watershed_hierarchy_by_{name}")(graph, weights)
        explorer = higra.HorizontalCutExplorer(tree, heights)
        chosen = {f"{count} regions": explorer.horizontal_cut_from_num_regions(count) for count in WATERSHED_COUNTS}
        chosen |= {f"height {x}": explorer.horizontal_cut_from_altitude(x * heights.max()) for x in WATERSHED_HEIGHTS}
        for title, cut in chosen.items():
            owners = cut.labelisation_leaves(tree).ravel()[firsts]
            labels = partial(np.take, owners, basins.vertex_map.reshape(edges.shape))
            cuts[f"Higra by {name}, {title}"] = Cut(regrouped(finest, owners), labels)
    return cuts


def altered(sample: datasets.Sample, arguments: argparse.Namespace) -> tuple[np.ndarray, list[np.ndarray]]:
    _, image, truths = datasets.enlarged(sample, arguments.enlarge)
    image = np.asarray(Image.fromarray(image).convert("L")) if arguments.grey else image
    image = np.rint(arguments.contrast * image).astype(np.uint8)
    tiles = np.arange(arguments.tile**2, dtype=np.int32).reshape(arguments.tile, arguments.tile)
    truths = [np.tile(truth, tiles.shape) + np.kron(tiles * truth.max(), truth > 0) for truth in truths]
    return np.tile(image, (*tiles.shape, 1)[: image.ndim]), truths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "data", type=Path, help="the folder that holds images/ and groundTruth/, or the nuclei's splits"
    )
    parser.add_argument("--nuclei", action="store_true")
    parser.add_argument("--split", default="val")
    parser.add_argument("--enlarge", type=int, default=1, metavar="TIMES")
    parser.add_argument("--tile", type=int, default=1, metavar="TIMES")
    parser.add_argument("--contrast", type=float, default=1.0, metavar="SHARE")
    parser.add_argument("--grey", action="store_true")
    parser.add_argument("--criterion", default="contour")
    parser.add_argument("--model", default="iid")
    parser.add_argument("--features", metavar="MODEL")
    parser.add_argument("--edges", type=float, metavar="SIGMA", help="the annotators' borders, blurred; beside Higra")
    arguments = parser.parse_args()
    options = {name: getattr(arguments, name) for name in ("criterion", "model", "features")}

    cuts = defaultdict(list)
    all_truths = []
    for sample in (datasets.nuclei if arguments.nuclei else datasets.bsds500)(arguments.data, arguments.split):
        image, truths = altered(sample, arguments)
        edges = None if arguments.edges is None else blurred_borders(truths, arguments.edges)
        tree = gpuseg.hierarchy(image, edges=edges, **options)
        at = overlaps_by_count(tree, [truth + 1 for truth in truths])
        counts = {"cut()": tree.automatic} | {f"level {x:.2f}": tree.count(x) for x in LEVELS}
        found = {title: Cut(at(count), partial(tree.cut, count)) for title, count in counts.items()}
        for title, cut in (found | ({} if edges is None else watershed_cuts(edges, truths))).items():
            cuts[title].append(cut)
        all_truths.append(truths)

    def scores(title: str, names: tuple[str, ...] = NAMES) -> dict[str, float]:
        if arguments.nuclei:
            return mean_f1s([cut.tables[0] for cut in cuts[title]])
        return metrics.pool([cut.tables for cut in cuts[title]], names)

    def boundary_f(title: str) -> float:
        drawn = (cut.labels() for cut in cuts[title])
        return metrics.pool_boundaries(map(metrics.boundary_counts, drawn, all_truths))["f"]

    for kind in dict.fromkeys(title.split()[0] for title in cuts):
        best = max((title for title in cuts if title.startswith(kind)), key=lambda t: [*scores(t, NAMES[:1]).values()])
        regions = np.percentile([len(cut.tables[0].segment_sizes) for cut in cuts[best]], [10, 50, 90])
        reported = scores(best) | ({} if arguments.nuclei else {"boundary F": boundary_f(best)})
        listed = ", ".join(f"{name} {value:.4f}" for name, value in reported.items())
        print(f"{best}: {listed}; regions {regions[1]:.0f} (10% to 90%: {regions[0]:.0f} to {regions[2]:.0f})")


if __name__ == "__main__":
    main()
