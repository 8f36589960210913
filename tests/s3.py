"""moto's S3 server on the loopback interface, which the tests and the benchmarks can slow down, watch and break."""

import logging
import os
import threading
import time
from contextlib import contextmanager

SECRETS = {"AWS_ACCESS_KEY_ID": "dummy-id", "AWS_SECRET_ACCESS_KEY": "dummy-secret", "AWS_SESSION_TOKEN": "dummy-token"}


def use_only(endpoint, monkeypatch):
    """With these settings no library has any other host to ask, for data or for credentials."""
    for name in list(os.environ):
        if name.upper().startswith(("AWS_", "GOOGLE_", "AZURE_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    settings = {
        **SECRETS,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ALLOW_HTTP": "true",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_METADATA_ENDPOINT": endpoint,  # obstore does not heed the one before
        "AWS_S3_ENDPOINT": endpoint.removeprefix("http://"),  # this and the next two are GDAL's
        "AWS_HTTPS": "NO",
        "AWS_VIRTUAL_HOSTING": "FALSE",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


class Server:
    """`requests` lists (method, path, bytes answered). `intercept(method, path)` may give a status and a body."""

    def __init__(self, latency=0):
        from moto.s3.models import s3_backends
        from moto.server import create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
        self.latency = latency
        self.requests = []
        self.intercept = lambda _method, _path: None
        self.backend = s3_backends["123456789012"]["aws"]
        self._application = create_backend_app("s3")
        self._one_at_a_time = threading.Lock()  # S3's requests are atomic, and moto's are not
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.endpoint = f"http://127.0.0.1:{self._server.server_port}"

    def _answer(self, environment, start):
        method, path = environment["REQUEST_METHOD"], environment["PATH_INFO"]
        time.sleep(self.latency)
        if answer := self.intercept(method, path):
            start(answer[0], [("Content-Length", str(len(answer[1])))])
            return [answer[1].encode()]
        with self._one_at_a_time:
            body = b"".join(self._application(environment, start))
            self.requests.append((method, path, len(body)))
        return [body]

    @contextmanager
    def running(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield self
        finally:
            self._server.shutdown()


class Bucket:
    """A new bucket, whose objects are put and got behind the server's back."""

    def __init__(self, server, name):
        self.server = server
        self.name = name
        self._keys = server.backend.create_bucket(name, "us-east-1").keys

    def __str__(self):
        return f"s3://{self.name}"

    def put(self, key, content):
        self.server.backend.put_object(self.name, key, content)

    def delete(self, key):
        self.server.backend.delete_object(self.name, key)

    def copy_in(self, folder):
        for path in filter(os.path.isfile, folder.rglob("*")):
            self.put(f"{folder.name}/{path.relative_to(folder).as_posix()}", path.read_bytes())

    def objects(self, folder):
        keys = sorted(key for key in list(self._keys) if key.startswith(f"{folder}/"))
        return {key.removeprefix(f"{folder}/"): self._keys[key].value for key in keys}
