"""Running the gateway: its socket, its warm-up, and the watch on its settings."""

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
from workbench.gateway.reload import Releases
from workbench.models.remote import RemoteModel
from workbench.models.streaming import background_loop

_LOOK_EVERY, _RETRY_AFTER = 0.5, 10.0
_THREADS = 16  # for lookups, which wait for a store or a version more than they compute


def _watch(gateway: Gateway, upstream: EndpointSettings) -> None:
    log, releases = logging.getLogger("workbench"), gateway.releases
    while True:
        try:
            if not gateway.ready:
                RemoteModel(upstream, "none").prepare()
                releases.now.warm()
                gc.freeze()  # a full collection would walk the dictionaries and libraries, and stall every request
                gateway.ready = True
                log.info("ready, with settings %s and the cache in %s", releases.now.main.version, releases.cache.place)
            if (taken := releases.follow()) is not None:
                gateway.watch.refused.set(not taken)
            releases.cache.store.flush()
        except Exception as error:
            log.error("%s: %s", "cannot read the settings" if gateway.ready else "not ready", first_line(error))
            time.sleep(_RETRY_AFTER)
        time.sleep(_LOOK_EVERY)


def run(config: Path, upstream: str, host: str, port: int, place: str, trust_code: bool = False) -> None:
    """Until SIGINT or SIGTERM, after which the requests under way may finish."""
    endpoint = validated(EndpointSettings, {"base_url": upstream.rstrip("/")})
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("workbench").setLevel(logging.INFO)
    releases = Releases(config, place, public=not is_loopback(host), trust_code=trust_code)
    gateway = Gateway(releases, endpoint.base_url or "")
    try:
        listening = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=4096
        )
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}") from None
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    options = uvicorn.Config(
        gateway,
        lifespan="off",
        ws="none",
        access_log=False,
        log_config=None,
        proxy_headers=False,
        backlog=4096,
        timeout_graceful_shutdown=30,
        timeout_keep_alive=650,  # longer than clients and balancers keep a connection, so that they close it first
    )
    server, loop = uvicorn.Server(options), background_loop("endpoints")  # one loop for clients and upstream calls
    loop.set_default_executor(ThreadPoolExecutor(_THREADS, "workbench-lookup"))
    sys.setswitchinterval(0.0002)  # the loop waits this long behind each thread that computes
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
    Thread(target=_watch, args=(gateway, endpoint), daemon=True).start()
    print(f"Serving http://{host}:{listening.getsockname()[1]}/v1 in front of {endpoint.base_url}", flush=True)
    asyncio.run_coroutine_threadsafe(server.serve([listening]), loop).result()
    gateway.watch.close()
    gateway.releases.cache.close()
