"""Prometheus metrics and OpenTelemetry spans."""

import os
import random
import time
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from workbench.gateway.context import Exchange
from workbench.tracing import Span

_BUCKETS = (0.001, 0.005, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
_TEXT = ("input", "output", "error")


class Watch:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def made(kind: Any, name: str, about: str, *labels: str, **more: Any) -> Any:
            return kind(f"workbench_{name}", about, labels, registry=registry, **more)

        self._requests = made(Counter, "requests", "Requests.", "config", "outcome", "detail", "error")
        self._seconds = made(
            Histogram, "first_token_seconds", "Until the first token.", "config", "outcome", buckets=_BUCKETS
        )
        self._tokens = made(Counter, "tokens", "Spent on misses, or saved on hits.", "config", "outcome", "direction")
        self.throttled = made(Counter, "upstream_throttled", "The upstream server's 429s.", "kind")
        self.refused = made(Gauge, "config_refused", "1 while the file holds settings that were refused.")
        self.share = made(Gauge, "config_share", "The share of users on each version of the settings.", "config")
        self.running = made(Gauge, "calls_in_flight", "Upstream calls.")
        self.waiting = made(Gauge, "calls_waiting", "Calls in the queue.")
        self.ready = made(Gauge, "ready", "1 once the models are warm.")
        self._provider = _provider()

    def refusal(self, version: str, code: str) -> None:
        """Of a request that got no further than the door."""
        self._requests.labels(version, "refused", "", code).inc()

    def done(self, exchange: Exchange) -> None:
        version, outcome, trace, settings = (
            exchange.variant.version,
            exchange.outcome,
            exchange.trace,
            exchange.release.settings,
        )
        trace.end()
        waited = trace.seconds if exchange.first_token is None else exchange.first_token
        self._requests.labels(version, outcome, exchange.cause, exchange.error or "").inc()
        self._seconds.labels(version, outcome).observe(waited)
        for direction, count in zip(("input", "output"), exchange.tokens, strict=True):
            self._tokens.labels(version, outcome, direction).inc(max(count, 0))
        notable = exchange.error or exchange.cause == "fault" or waited > settings.slow_seconds
        if self._provider and (notable or random.random() < settings.trace_share):
            self._export(exchange)

    def _export(self, exchange: Exchange) -> None:
        """Spans are made after the request, when it is known whether it is worth keeping."""
        from opentelemetry import propagate, trace

        tracer, clock = self._provider.get_tracer("workbench"), time.time() - time.perf_counter()
        with_text = exchange.release.settings.trace_text

        def export(span: Span, parent: Any, more: dict[str, Any]) -> None:
            facts = {
                f"workbench.{name}": value if isinstance(value, int | float) else str(value)[:4000]
                for name, value in span.attributes.items()
                if with_text or (name not in _TEXT and isinstance(value, int | float))
            }
            made = tracer.start_span(
                span.name, parent, attributes=facts | more, start_time=int((clock + span.started) * 1e9)
            )
            if "error" in span.attributes or "error.type" in more:
                made.set_status(trace.StatusCode.ERROR)
            for child in list(span.children):
                export(child, trace.set_span_in_context(made), {})
            made.end(int((clock + span.started + span.seconds) * 1e9))

        facts = {
            "workbench.config": exchange.variant.version,
            "workbench.outcome": exchange.outcome,
            "workbench.tenant": exchange.caller.tenant,
            "gen_ai.request.model": str(exchange.body.get("model", ""))[:200],
            "http.response.status_code": exchange.out.status,
            "error.type": exchange.error,
        }
        export(exchange.trace, propagate.extract(exchange.headers), {name: one for name, one in facts.items() if one})

    def close(self) -> None:
        if self._provider:
            self._provider.shutdown()


def _provider() -> Any:
    """Nothing is exported unless the environment names a collector."""
    if not (os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        return None
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.sdk.trace.sampling import ALWAYS_ON

    provider = TracerProvider(
        ALWAYS_ON, Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "workbench")})
    )
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider
