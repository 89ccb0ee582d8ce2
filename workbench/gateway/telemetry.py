"""Prometheus metrics and OpenTelemetry spans."""

import os
import random
import time
from collections.abc import Callable
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from workbench.gateway.concurrency_queue import ConcurrencyQueue
from workbench.gateway.context import RequestContext
from workbench.gateway.reload import ActiveConfig
from workbench.tracing import Span

_LATENCY_BUCKETS = (0.001, 0.005, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
_PRIVATE_ATTRIBUTES = ("input", "output", "error")  # They may hold a prompt or an answer.
_MAX_ATTRIBUTE_LENGTH = 4000
_MAX_MODEL_NAME_LENGTH = 200


class Telemetry:
    """Counts every request, and exports the spans of failed, slow and sampled requests."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._options: dict[str, Any] = {"namespace": "workbench", "registry": self._registry}
        self._requests = Counter("requests", "Requests.", ["config", "outcome", "detail", "error"], **self._options)
        self._first_token_seconds = Histogram(
            "first_token_seconds",
            "Seconds until the first token.",
            ["config", "outcome"],
            buckets=_LATENCY_BUCKETS,
            **self._options,
        )
        self._tokens = Counter(
            "tokens", "Tokens spent on misses, or saved on hits.", ["config", "outcome", "direction"], **self._options
        )
        self._throttled = Counter("upstream_throttled", "The upstream server's 429s.", ["kind"], **self._options)
        self._config_refused = Gauge("config_refused", "1 while the file holds rejected settings.", **self._options)
        self._config_share = Gauge(
            "config_share", "The share of users on each version of the settings.", ["config"], **self._options
        )
        self._tracer_provider = _create_tracer_provider()

    def add_gauges(self, queue: ConcurrencyQueue, is_ready: Callable[[], bool]) -> None:
        """Add the gauges that are computed each time that the metrics are read."""
        gauges: list[tuple[str, str, Callable[[], float]]] = [
            ("calls_in_flight", "Running upstream calls.", lambda: queue.running),
            ("calls_waiting", "Upstream calls in the queue.", lambda: len(queue.waiting)),
            ("ready", "1 once the models are loaded.", is_ready),
        ]
        for name, description, read in gauges:
            Gauge(name, description, **self._options).set_function(read)

    def record_request(self, context: RequestContext) -> None:
        """Record a request that has ended."""
        context.trace.end()
        version = context.variant.version
        latency = context.first_token_seconds
        if latency is None:
            latency = context.trace.seconds
        self._requests.labels(version, context.outcome, context.detail, context.error_code or "").inc()
        self._first_token_seconds.labels(version, context.outcome).observe(latency)
        self._tokens.labels(version, context.outcome, "input").inc(max(context.input_tokens, 0))
        self._tokens.labels(version, context.outcome, "output").inc(max(context.output_tokens, 0))

        if self._tracer_provider is None:
            return
        settings = context.config.settings
        failed = context.error_code or context.detail == "fault"
        if failed or latency > settings.slow_seconds or random.random() < settings.trace_share:
            _export_trace(self._tracer_provider.get_tracer("workbench"), context)

    def record_rejection(self, config_version: str, error_code: str) -> None:
        """Count a request that was rejected before it reached a handler."""
        self._requests.labels(config_version, "refused", "", error_code).inc()

    def record_throttling(self, kind: str) -> None:
        """Count a 429 from the upstream server."""
        self._throttled.labels(kind).inc()

    def record_reload(self, accepted: bool) -> None:
        """Record whether the last change to the settings file was accepted."""
        self._config_refused.set(0 if accepted else 1)

    def render_metrics(self, config: ActiveConfig) -> bytes:
        """Return all metrics in Prometheus's text format."""
        self._config_share.clear()
        self._config_share.labels(config.main.version).set(1 - config.canary_share)
        if config.canary:
            # This adds, because the canary may have the same version as the main settings.
            self._config_share.labels(config.canary.version).inc(config.canary_share)
        return generate_latest(self._registry)

    def close(self) -> None:
        """Send the spans that are still buffered."""
        if self._tracer_provider:
            self._tracer_provider.shutdown()


def _export_trace(tracer: Any, context: RequestContext) -> None:
    """Convert a request's spans to OpenTelemetry's. This happens at its end, when it is known to be worth keeping."""
    from opentelemetry import propagate, trace

    clock_offset = time.time() - time.perf_counter()
    include_text = context.config.settings.trace_text

    def export(span: Span, parent: Any, extra_attributes: dict[str, Any]) -> None:
        attributes = _span_attributes(span, include_text) | extra_attributes
        started = clock_offset + span.started
        exported = tracer.start_span(span.name, parent, attributes=attributes, start_time=int(started * 1e9))
        if "error" in span.attributes or "error.type" in extra_attributes:
            exported.set_status(trace.StatusCode.ERROR)
        for child in list(span.children):
            export(child, trace.set_span_in_context(exported), {})
        exported.end(int((started + span.seconds) * 1e9))

    export(context.trace, propagate.extract(context.headers), _request_attributes(context))


def _span_attributes(span: Span, include_text: bool) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    for name, value in span.attributes.items():
        if name in _PRIVATE_ATTRIBUTES and not include_text:
            continue
        if isinstance(value, int | float):
            attributes[f"workbench.{name}"] = value
        elif include_text:
            attributes[f"workbench.{name}"] = str(value)[:_MAX_ATTRIBUTE_LENGTH]
    return attributes


def _request_attributes(context: RequestContext) -> dict[str, Any]:
    attributes = {
        "workbench.config": context.variant.version,
        "workbench.outcome": context.outcome,
        "workbench.tenant": context.caller.tenant,
        "gen_ai.request.model": str(context.body.get("model", ""))[:_MAX_MODEL_NAME_LENGTH],
        "http.response.status_code": context.response.status,
        "error.type": context.error_code,
    }
    return {name: value for name, value in attributes.items() if value}


def _create_tracer_provider() -> Any:
    """Return a provider that sends spans to the collector which the environment names, or None if it names none."""
    if not (os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        return None
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.sdk.trace.sampling import ALWAYS_ON

    resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "workbench")})
    provider = TracerProvider(ALWAYS_ON, resource)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider
