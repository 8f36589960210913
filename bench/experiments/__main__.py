"""Rerun the papers' experiments: print a Markdown table for each, and draw those that are curves."""

import argparse
from itertools import islice
from pathlib import Path

from bench import datasets
from bench.experiments import natural_images, robustness, textures

# Each name's function, and the data set that it reads.
EXPERIMENTS = {
    "noise": (robustness.noise, "bsds500"),
    "strips": (robustness.strips, "bsds500"),
    "criteria": (natural_images.criteria, "bsds500"),
    "bins": (natural_images.bins, "bsds500"),
    "alpha": (natural_images.alpha, "bsds500"),
    "symmetric": (natural_images.symmetric, "bsds500"),
    "significance": (natural_images.significance, "bsds500"),
    "textures": (textures.clean, "prague"),
    "noisy-textures": (textures.noisy, "prague"),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.experiments", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"{', '.join(EXPERIMENTS)}; all that have data by default"
    )
    parser.add_argument("--bsds500", type=Path, metavar="FOLDER", help="holds images/val and groundTruth/val")
    parser.add_argument("--prague", type=Path, metavar="FOLDER", help="holds tmN_1_1.png and gtN_1.png")
    parser.add_argument("--limit", type=int, metavar="N", help="use only the first N pictures")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("experiments"), metavar="FOLDER", help="for the plots"
    )
    options = parser.parse_args()

    usable = [name for name, (_, data) in EXPERIMENTS.items() if getattr(options, data)]
    if not usable:
        parser.error("give --bsds500, --prague or both")
    for name in set(options.names) - set(usable):
        parser.error(f"{name} needs --{EXPERIMENTS[name][1]}" if name in EXPERIMENTS else f"no experiment {name!r}")
    options.output.mkdir(parents=True, exist_ok=True)
    for name in options.names or usable:
        run, data = EXPERIMENTS[name]
        samples = datasets.bsds500(options.bsds500, "val") if data == "bsds500" else datasets.prague(options.prague)
        print(f"\n## {name}", flush=True)
        run(islice(samples, options.limit), options.output / f"{name}.png")


if __name__ == "__main__":
    main()
