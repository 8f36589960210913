"""Regions as unions of atoms. An atom's region is always one look-up away.

A region's number is reused once it has merged into another, so the totals take memory only for the regions that exist
at one time. A picture in slabs admits each atom only when the merge order first reaches it.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.runtime.jit import inline, prefetch, tight, wide
from gpuseg.runtime.jit.signatures import Fields
from gpuseg.sequential.rule import Rule, add_totals, passes

ATOMS, NUMBERS, FREE, LAST_FREED = range(4)  # the counts: atoms, region numbers ever used, and those free again
HEAD, LENGTH = range(2)  # of a region's list of atoms; a free number's head is the number freed before it


class Unions(NamedTuple):
    regions: np.ndarray  # by atom
    following: np.ndarray  # by atom: the next of its region
    members: np.ndarray  # by region
    totals: np.ndarray  # by region: flat rows of float64, which holds them exactly and spares each test the conversions
    counts: np.ndarray


@inline
def spare_capacity(unions: Unions) -> int:
    """How many more regions fit."""
    return len(unions.members) - unions.counts[NUMBERS] + unions.counts[FREE]


@inline
def new_region(unions: Unions, atom: int, totals: np.ndarray, row: int, width: int) -> None:
    """Make `atom` a region, with this row of `totals`."""
    counts = unions.counts
    if counts[FREE]:
        region = counts[LAST_FREED]
        counts[FREE] -= 1
        counts[LAST_FREED] = unions.members[region, HEAD]
    else:
        region = counts[NUMBERS]
        counts[NUMBERS] += 1
    unions.regions[atom] = region
    unions.members[region, HEAD] = atom
    unions.members[region, LENGTH] = 1
    for field in range(width):
        unions.totals[np.uint64(region * width + field)] = totals[np.uint64(row * width + field)]


@tight
def admit(unions: Unions, first: int, atoms: np.ndarray, totals: np.ndarray, width: int) -> bool:
    """Make a region of each of `atoms`, which count from `first`, if they all fit."""
    if spare_capacity(unions) < len(atoms):
        return False
    for row in range(len(atoms)):
        new_region(unions, first + atoms[row], totals, row, width)
    return True


@tight
def attach(unions: Unions, ghosts: np.ndarray, atoms: np.ndarray) -> None:
    """Put each ghost in the region of the atom that it stands for."""
    for i in range(len(ghosts)):
        region = unions.regions[ghosts[i]] = unions.regions[atoms[i]]
        unions.following[ghosts[i]] = unions.members[region, HEAD]
        unions.members[region, HEAD] = ghosts[i]
        unions.members[region, LENGTH] += 1


@inline
def try_merge(rule: Rule, unions: Unions, a: int, b: int, fields: Fields) -> None:
    """Test two regions, and merge them if they pass."""
    regions, following, members, totals, counts = unions
    width = len(fields)
    prefetch(members, 2 * a)  # they arrive while the test runs
    prefetch(members, 2 * b)
    if a == b or not passes(rule, totals, a * width, totals, b * width, fields):
        return
    longer = members[np.uint64(a), LENGTH] >= members[np.uint64(b), LENGTH]
    kept, lost = (np.uint64(a), np.uint64(b)) if longer else (np.uint64(b), np.uint64(a))
    add_totals(totals, wide(kept) * width, totals, wide(lost) * width, fields)

    # Move the shorter list of atoms to the front of the longer.
    atom = np.uint64(members[lost, HEAD])
    for _ in range(wide(members[lost, LENGTH]) - 1):
        regions[atom] = kept
        atom = np.uint64(following[atom])
    regions[atom] = kept
    following[atom] = members[kept, HEAD]
    members[kept, HEAD] = members[lost, HEAD]
    members[kept, LENGTH] += members[lost, LENGTH]

    # Free the lost region's number.
    members[lost, HEAD] = counts[LAST_FREED]
    members[lost, LENGTH] = 0
    counts[FREE] += 1
    counts[LAST_FREED] = lost
