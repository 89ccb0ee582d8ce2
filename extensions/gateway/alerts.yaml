# Example Prometheus rules for `workbench serve`. Set the limits to your own traffic.
groups:
  - name: workbench
    rules:
      - alert: GatewayErrors
        expr: sum by (config) (rate(workbench_requests_total{error=~"upstream_error|upstream_key|internal_error"}[5m])) / sum by (config) (rate(workbench_requests_total[5m])) > 0.02
        for: 5m
        annotations: {summary: Over 2% of requests fail under these settings.}
      - alert: GatewayFull
        expr: sum(rate(workbench_requests_total{error="overloaded"}[5m])) > 0
        for: 5m
        annotations: {summary: Requests are refused because the queue is full.}
      - alert: SlowFirstToken
        expr: histogram_quantile(0.95, sum by (le, config) (rate(workbench_first_token_seconds_bucket[5m]))) > 5
        for: 10m
        annotations: {summary: One request in twenty waits over 5 s for its first token.}
      - alert: CacheFailing
        expr: sum(rate(workbench_requests_total{detail=~"fault|degraded"}[5m])) > 0
        for: 5m
        annotations: {summary: The cache fails or serves exact matches only. Answers come from upstream.}
      - alert: UpstreamQuotaSpent
        expr: increase(workbench_upstream_throttled_total{kind="quota"}[10m]) > 0
        annotations: {summary: The upstream account's quota is spent.}
      - alert: SettingsRefused
        expr: workbench_config_refused == 1
        for: 1m
        annotations: {summary: The file holds settings that were refused. A restart would fail.}
      - alert: NotReady
        expr: workbench_ready == 0
        for: 15m
        annotations: {summary: The models have not loaded.}
