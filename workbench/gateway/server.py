"""The gateway's process: the socket, uvicorn, the warm-up and the thread that reloads the settings."""

import asyncio
import gc
import logging
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Thread

import uvicorn

from workbench.config.base import validated
from workbench.config.models import EndpointSettings
from workbench.errors import InputError, first_line
from workbench.gateway.app import Gateway
from workbench.gateway.auth import is_loopback
from workbench.gateway.reload import ConfigReloader
from workbench.models.remote import RemoteModel
from workbench.models.streaming import background_loop

_log = logging.getLogger("workbench")

_POLL_SECONDS = 0.5
_RETRY_SECONDS = 10.0
_BACKLOG = 4096
_LOOKUP_THREADS = 16  # Lookups wait for the store or a version function more than they compute.
_THREAD_SWITCH_SECONDS = 0.0002  # The event loop waits this long behind each thread that computes.
_SHUTDOWN_SECONDS = 30
_KEEP_ALIVE_SECONDS = 650  # Clients and load balancers close an idle connection sooner, which avoids a race.


def run(config: Path, upstream: str, host: str, port: int, place: str, trust_code: bool = False) -> None:
    """Serve until SIGINT or SIGTERM, and then let the running requests finish.

    Args:
        config: The settings file, which is read again when it changes.
        upstream: The base URL of an OpenAI-compatible server.
        host: The address to listen on. Any address except loopback needs `gateway.keys`.
        port: The port to listen on.
        place: The cache's folder or Redis URL.
        trust_code: Whether the settings may name code.

    Raises:
        InputError: The settings or the URL are invalid, or the port cannot be opened.
    """
    endpoint = validated(EndpointSettings, {"base_url": upstream.rstrip("/")})
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    _log.setLevel(logging.INFO)
    reloader = ConfigReloader(config, place, public=not is_loopback(host), trust_code=trust_code)
    gateway = Gateway(reloader, endpoint.base_url or "")
    listener = _listen(host, port)
    server = _create_server(gateway)

    loop = background_loop("endpoints")  # Clients are served on the loop that also makes the upstream calls.
    loop.set_default_executor(ThreadPoolExecutor(_LOOKUP_THREADS, "workbench-lookup"))
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: setattr(server, "should_exit", True))
    Thread(target=_maintain, args=(gateway, endpoint), daemon=True).start()

    print(f"Serving http://{host}:{listener.getsockname()[1]}/v1 in front of {endpoint.base_url}", flush=True)
    asyncio.run_coroutine_threadsafe(server.serve([listener]), loop).result()
    gateway.telemetry.close()
    reloader.cache.close()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _create_server(gateway: Gateway) -> uvicorn.Server:
    config = uvicorn.Config(
        gateway,
        lifespan="off",
        ws="none",
        access_log=False,
        log_config=None,
        proxy_headers=False,
        backlog=_BACKLOG,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
    )
    return uvicorn.Server(config)


def _maintain(gateway: Gateway, upstream: EndpointSettings) -> None:
    """Load the models, and then keep following the settings file and writing the cache's statistics."""
    while True:
        try:
            if not gateway.ready:
                _warm_up(gateway, upstream)
            accepted = gateway.reloader.reload_if_changed()
            if accepted is not None:
                gateway.telemetry.record_reload(accepted)
            gateway.reloader.cache.store.flush()
        except Exception as error:
            problem = "cannot read the settings" if gateway.ready else "not ready"
            _log.error("%s: %s", problem, first_line(error))
            time.sleep(_RETRY_SECONDS)
        time.sleep(_POLL_SECONDS)


def _warm_up(gateway: Gateway, upstream: EndpointSettings) -> None:
    config = gateway.reloader.active
    RemoteModel(upstream, "none").prepare()
    config.warm_up()
    gc.freeze()  # A full collection would walk the dictionaries and libraries, and stall every request.
    gateway.ready = True
    _log.info("ready, with settings %s and the cache in %s", config.main.version, gateway.reloader.cache.place)
