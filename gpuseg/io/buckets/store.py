"""The requests to an object store, and their faults in gpuseg's own words. Only this file knows obstore."""

import errno
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from gpuseg.errors import InputError

SCHEMES = {"s3": "AWS", "gs": "GOOGLE", "az": "AZURE"}  # and how the names of their settings begin
RETRIES: Any = {"max_retries": 8, "retry_timeout": timedelta(seconds=60)}
ONE_REQUEST_BYTES = 32 << 20  # a larger upload goes in parts

_MARK = "gpuseg"  # the key in an object's metadata
_TRANSIENT = ("408", "409", "429", "RequestTimeout")  # of the statuses below 500, and of the codes that come with them


class Version(NamedTuple):
    """What an object is known by."""

    size: int
    tag: str


class Changed(InputError):
    """The object is not the version that was asked for."""


class LostConnection(OSError):
    """The store did not answer, or had a fault of its own, however often it was asked."""


class Store:
    """One bucket. Keys have no slash at either end, and the empty key is the bucket itself."""

    def __init__(self, scheme: str, bucket: str) -> None:
        try:
            from obstore.store import from_url
        except ModuleNotFoundError:
            raise InputError(f"{scheme}:// needs obstore: install gpuseg with its extra `cloud`") from None
        self._address = f"{scheme}://{bucket}"
        self.lost: LostConnection | None = None
        _check_settings(SCHEMES[scheme])
        # A slow line needs more than the usual 30 s. As an argument, this would hide the environment's other options.
        os.environ.setdefault(f"{SCHEMES[scheme]}_TIMEOUT", "5m")
        try:
            self._client: Any = from_url(self._address, retry_config=RETRIES)
        except Exception:  # its text may quote a secret
            raise InputError(f"{self._address}: the store's settings in the environment are wrong or missing") from None

    def list(self, folder: str, recursive: bool) -> dict[str, Version]:
        with self._asking(folder):
            if recursive:
                found = self._client.list(folder or None, chunk_size=1000).collect()
            else:
                found = self._client.list_with_delimiter(folder or None)["objects"]
        return {about["path"]: _version(about) for about in found if about["path"] != folder}

    def read(self, key: str, version: Version, start: int, stop: int) -> memoryview:
        with self._asking(key):
            answer = self._client.get(key, options={"range": (start, stop), "if_match": version.tag})
            return memoryview(answer.bytes())

    def download(self, key: str, target: Path) -> tuple[Version, str | None]:
        """Whichever version is there now, and the mark that `upload` gave it."""
        with self._asking(key):
            answer = self._client.get(key)
            found = _version(answer.meta), answer.attributes.get(_MARK)
            with target.open("wb") as file:
                file.writelines(answer.stream())
        return found

    def upload(self, key: str, source: Path, mark: str | None, only_over: Version | None, forced: bool) -> Version:
        """Unless `forced`, it raises `Changed` if the key holds another object than `only_over`."""
        size = source.stat().st_size
        in_parts = size > ONE_REQUEST_BYTES
        if in_parts and not forced and self._current(key) != only_over:  # an upload in parts takes no condition
            raise self._changed(key)
        mode = "overwrite" if forced or in_parts else {"e_tag": only_over.tag} if only_over else "create"
        if isinstance(mode, dict) and self._address.startswith("gs:"):  # which compares generations, and not tags
            with self._asking(key):
                about = self._client.head(key)
            if _version(about) != only_over:
                raise self._changed(key)
            mode["version"] = about["version"]
        with self._asking(key):
            attributes = {_MARK: mark} if mark else None
            answer = self._client.put(key, source, attributes=attributes, mode=mode, use_multipart=in_parts)
        return Version(size, answer["e_tag"])

    def delete(self, key: str) -> None:
        try:
            with self._asking(key):
                self._client.delete(key)
        except FileNotFoundError:
            pass

    def _current(self, key: str) -> Version | None:
        try:
            with self._asking(key):
                return _version(self._client.head(key))
        except FileNotFoundError:
            return None

    def _changed(self, key: str) -> Changed:
        return Changed(f"{self._address}/{key} has changed since the job began")

    @contextmanager
    def _asking(self, key: str) -> Iterator[None]:
        """A store's answers quote keys and tokens, so only their status and code are passed on."""
        from obstore import exceptions

        if self.lost:  # each further request would take as long to fail
            raise LostConnection(*self.lost.args, self.lost.filename)
        try:
            yield
        except (exceptions.PreconditionError, exceptions.AlreadyExistsError):
            raise self._changed(key) from None
        except (exceptions.BaseError, ValueError, OSError) as error:
            if isinstance(error, OSError) and error.errno:  # from the local disk
                raise
            fault = _fault(error, f"{self._address}/{key}".rstrip("/"))
            if isinstance(fault, LostConnection):
                self.lost = fault
            raise fault from None


def _check_settings(prefix: str) -> None:
    """obstore would crash on these mistakes."""
    for name, value in os.environ.items():
        if re.fullmatch(f"{prefix}_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|(DEFAULT_)?REGION)", name):
            if re.search(r"\s", value):
                raise InputError(f"{name}, in the environment, holds a space or a line break")
        elif re.fullmatch(f"{prefix}_ENDPOINT(_URL(_S3)?)?", name) and not re.fullmatch(r"https?://\S+", value):
            raise InputError(f"{name}, in the environment, must be an address that starts with https:// or http://")


def _version(about: Mapping[str, Any]) -> Version:
    return Version(about["size"], about["e_tag"])


def _fault(error: Exception, address: str) -> Exception:
    text = str(error)
    status = next(iter(re.findall(r"status code: ([0-9]{3})", text)), "")
    code = next(iter(re.findall(r"<Code>([A-Za-z]{1,40})</Code>", text)), "")
    answer = f" ({' '.join(filter(None, (status, code)))})" if status or code else ""
    if isinstance(error, FileNotFoundError) or status == "404":
        return FileNotFoundError(errno.ENOENT, f"no such object or bucket{answer}", address)
    if status in ("401", "403") or type(error).__name__ in ("PermissionDeniedError", "UnauthenticatedError"):
        return PermissionError(errno.EACCES, f"access is denied{answer}", address)
    if status.startswith("4") and status not in _TRANSIENT and code not in _TRANSIENT:
        return InputError(f"{address}: the store refuses the request{answer}")
    if status == "501":
        return InputError(f"{address}: the store lacks a feature{answer}; --overwrite does without conditional writes")
    if "redirect" in text.lower():
        return InputError(f"{address}: the bucket is in another region; set AWS_REGION")
    if "builder error" in text:
        return InputError(f"{address}: the store's endpoint must be an https address, unless AWS_ALLOW_HTTP=true")
    if re.search("empty path segment|illegal character sequence", text):
        return InputError(f"{address}: a key there is not a path, as it holds //, /./, /../ or a control character")
    if re.search("/latest/api/token|computeMetadata|/identity/oauth2", text):
        return LostConnection(errno.ECONNABORTED, "the environment holds no credentials, and none were served", address)
    return LostConnection(errno.ECONNABORTED, f"the connection to the store failed{answer}", address)
