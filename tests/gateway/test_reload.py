"""Changing the settings of a running gateway."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from gateways import run_gateway
from helpers import free_port
from redis_servers import until
from workbench.cli import main


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            for resource in sent.resource_spans:
                for scope in resource.scope_spans:
                    server.spans += scope.spans
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", free_port()), Handler) as server:
        server.spans = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_settings_change_under_load_and_spans_keep_what_matters(tmp_path, upstream, collector):
    settings = "gateway: {trace_share: 0, slow_seconds: 1000, %s}"
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}", "OPENAI_API_KEY": ""}
    (tmp_path / "new.yaml").write_text("chat: {system: Be brief.}")
    with run_gateway(tmp_path, upstream.url, settings % "", **variables) as gateway, ThreadPoolExecutor(1) as pool:

        def versions():
            return [gateway.post("Hello", user=str(user)).headers["x-config-version"] for user in range(40)]

        def change(text, condition):
            gateway.config.write_text(text)
            return until(condition)

        # With no key of its own, each caller's goes upstream, and is the tenant.
        assert [gateway.post("Hi", key=key).headers["x-cache"] for key in "xxy"] == ["MISS", "HIT", "MISS"]
        assert (upstream.keys, gateway.post("Hi", {"origin": "http://shop.example"}).status_code) == (
            ["Bearer x", "Bearer y"],
            403,
        )
        stop = threading.Event()
        (old,) = set(versions())
        load = pool.submit(lambda: {gateway.post("Hello").status_code for _ in iter(lambda: stop.wait(0.005), True)})
        change(settings % "canary: {config: new.yaml, share: 0.5}", lambda: len(set(versions())) == 2)
        split = versions()
        assert 8 < split.count(old) < 32
        assert versions() == split
        assert f'config="{max(set(split) - {old})}",detail' in gateway.metrics()
        assert {body["messages"][0]["content"] for body in upstream.asked} == {"Hi", "Hello", "Be brief."}
        with pytest.raises(SystemExit):
            main(["rollback", str(gateway.config)])
        until(lambda: set(versions()) == {old})
        change("cache: {treshold: 2}", lambda: "workbench_config_refused 1.0" in gateway.metrics())
        assert set(versions()) == {old}
        stop.set()
        assert load.result() == {200}

        upstream.errors = [(400, {"message": "cannot answer My secret"})]
        gateway.post("My secret")
        change(
            "gateway: {trace_share: 0, slow_seconds: 0.2, address_requests_per_minute: 3}",
            lambda: "config_refused 0.0" in gateway.metrics(),
        )
        upstream.pause = 0.1
        gateway.post("My slow secret")
        assert [gateway.post("Hi", {"x-forwarded-for": f"10.0.0.{n}"}, key="x").status_code for n in range(3)] == [
            200,
            200,
            429,
        ]
        gateway.config.write_text(
            "gateway: {trace_share: 0, address_requests_per_minute: 1, trusted_proxies: [127.0.0.1]}"
        )
        time.sleep(1.5)
        assert [
            gateway.post("Hi", {"x-forwarded-for": f"1.1.1.{n}, 10.0.0.{n // 2}"}, key="x").status_code
            for n in range(3)
        ] == [200, 429, 200]
    roots = [span for span in collector.spans if span.name == "request"]
    assert ([span.status.code for span in roots], "secret" in str(collector.spans)) == ([2, 0], False)
    assert {"lookup", "search", "answer"} <= {span.name for span in collector.spans}
