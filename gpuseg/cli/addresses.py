"""Find the addresses among the words as typed, since a path would take ``s3://bucket`` for the local folder ``s3:``."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import Literal, NamedTuple

from gpuseg.errors import InputError
from gpuseg.io import buckets

# s3://bucket and fsspec's chains of such, scp's user@host:/folder, and GDAL's /vsis3/bucket
_ADDRESS = re.compile(r"[A-Za-z][\w+.@:-]+:/|/vsi[a-z0-9_]+[/?]")
_SECRETS = re.compile(r"(?<=://)[^/@]*(?::.*)?(?=@)|(?<=\?).*=.*", re.DOTALL)  # a password, or a signed query
_ROLES: dict[str, Literal["output", "report"]] = {"-o": "output", "--output": "output", "--report": "report"}


class _Typed(NamedTuple):
    position: int
    option: str  # or whatever word came before
    address: str


def as_paths(arguments: Sequence[str], is_job: bool, stack: ExitStack) -> list[str]:
    """The arguments, with a path for each address in a bucket. Those paths last until `stack` closes."""
    words = list(arguments)
    found = _addresses(words)
    for typed in found:
        _check(typed, is_job, any(word.partition("=")[0] == "--scheduler" for word in words))
    if found:
        stack.enter_context(buckets.mirroring())
    for position, option, address in sorted(found, key=lambda typed: typed.option in _ROLES):  # inputs first
        path = buckets.add(address, _ROLES.get(option, "input"))
        words[position] = words[position].removesuffix(address) + str(path)
    return words


def _addresses(words: Sequence[str]) -> list[_Typed]:
    found = []
    for position, (before, word) in enumerate(pairwise(["", *words])):
        if re.match("--[a-z-]+=", word):
            option, value = word.split("=", 1)
        else:
            option, value = ("-o", word[2:]) if word.startswith("-o") else (before, word)
        start = _ADDRESS.match(value)
        if start and option != "--scheduler" and (value.startswith("/", start.end()) or not os.path.lexists(start[0])):
            found.append(_Typed(position, option, value))
    return found


def _check(typed: _Typed, is_job: bool, is_on_cluster: bool) -> None:
    shown = _SECRETS.sub("...", typed.address)
    schemes = [f"{scheme}://" for scheme in buckets.SCHEMES]
    if not is_job:
        reason = "this command takes only paths; copy the files"
    elif typed.option == "--scratch":
        reason = "--scratch needs a folder on a disk"
    elif not typed.address.lower().startswith(tuple(schemes)):
        reason = f"gpuseg takes only paths and {', '.join(schemes)}; mount the store or copy the files"
    elif shown != typed.address:
        reason = "credentials belong in the environment, not in it"
    elif is_on_cluster:
        reason = "--scheduler takes only paths; share the job out with --shard"
    else:
        return
    raise InputError(f"{shown} is an address, and {reason}")
