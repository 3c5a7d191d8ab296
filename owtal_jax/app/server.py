"""Starts the review page on the loopback address, and stops its work when it ends."""

import logging
import os
import pathlib
import secrets
from collections.abc import Mapping

import waitress

from owtal_jax.app import routes
from owtal_jax.app.session import Session
from owtal_jax.core import cli
from owtal_jax.core.errors import InputError

_HOST = "127.0.0.1"
_THREADS = 16  # A playing video holds one for as long as it plays.


def serve(
    videos: str, labels: str, model: str | None, port: int, overrides: Mapping[str, str]
) -> None:
    if not 0 <= port < 1 << 16:
        raise InputError(f"--port={port} is no port. Give 1024 to 65535.")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with cli.on_sigterm():
        folder, token = pathlib.Path(videos).expanduser(), secrets.token_urlsafe(16)
        session = Session(folder, labels, model, overrides)
        app = routes.create(session, token)
        try:
            server = waitress.create_server(app, host=_HOST, port=port, threads=_THREADS)
        except OSError as error:
            raise InputError(f"--port={port} cannot be used: {error.strerror}.") from error
        address = f"http://{_HOST}:{server.effective_port}/{token}/"
        try:
            session.analysis.start()
            print(f"Ctrl-C stops the server. Open {address}", flush=True)
            server.run()
        finally:
            session.training.cancel()
    os._exit(0)  # Python's own shutdown can crash under a thread that is still in JAX or FFmpeg.
