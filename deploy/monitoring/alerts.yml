groups:
  - name: viterbi
    rules:
      - alert: ViterbiDown
        expr: absent(up{job="viterbi"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica answers Prometheus.

      - alert: ViterbiReplicaDown
        expr: up{job="viterbi"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."

      - alert: ViterbiStoreDown
        expr: viterbi_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its store."
          description: Loaded models still decode. Changes and other models fail as UNAVAILABLE.

      - alert: ViterbiStoreDamaged
        # A series appears with its first failure, which `increase` would miss.
        expr: >-
          viterbi_calls_total{code="DATA_LOSS"}
          unless viterbi_calls_total{code="DATA_LOSS"} == viterbi_calls_total{code="DATA_LOSS"} offset 15m
        labels: {severity: critical}
        annotations:
          summary: A stored model did not read back as it was written.
          description: The log names it. Register it again, or restore a backup.

      - alert: ViterbiCallsFailing
        expr: >-
          sum(rate(viterbi_calls_total{code=~"INTERNAL|UNKNOWN|UNAVAILABLE"}[5m]))
          / sum(rate(viterbi_calls_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls fail on the server's side."

      - alert: ViterbiCallsRefused
        expr: >-
          sum(rate(viterbi_calls_total{code="RESOURCE_EXHAUSTED"}[5m]))
          / sum(rate(viterbi_calls_total[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls are refused at a limit."
          description: Each refusal names its flag. Add replicas, or raise that limit.

      - alert: ViterbiCallsWaiting
        expr: >-
          histogram_quantile(0.99, sum by (instance, le)
            (rate(viterbi_queue_seconds_bucket{rpc=~".*Decode"}[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Calls wait {{ $value | humanizeDuration }} for a worker on {{ $labels.instance }}."
          description: Add replicas or CPUs.

      - alert: ViterbiMemoryNearlyFull
        expr: viterbi_memory_used_bytes / viterbi_memory_limit_bytes > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of --max-memory."

      - alert: ViterbiStreamsNearlyFull
        expr: viterbi_open_streams / viterbi_max_streams > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds {{ $value | humanizePercentage }} of --max-streams."

      - alert: ViterbiStreamsNotSettling
        expr: >-
          histogram_quantile(0.99, sum by (le) (rate(viterbi_unsettled_steps_bucket[10m]))) > 1e5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Some streams' paths do not merge, so they will reach their memory limit.
          description: Their callers should set max_lag.

      - alert: ViterbiModelsThrashing
        expr: rate(viterbi_model_evictions_total[10m]) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps evicting and reloading models."
          description: The models in use do not fit in --max-memory.
