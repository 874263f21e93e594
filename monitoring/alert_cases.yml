# For scripts/check-alerts: each alert fires for the ill job, and none for the well one.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'reconciler_build_info{job="ill",operator="a"}', values: 1 1 stale}
      - {series: 'reconciler_build_info{job="well",operator="a",instance="old"}', values: 1 1 stale}
      - {series: 'reconciler_build_info{job="well",operator="a",instance="new"}', values: _ _ 1+0x20}
      - {series: 'reconciler_shards{job="ill",operator="neighbour"}', values: 4+0x20}
      - {series: 'reconciler_shards_held{job="ill",operator="neighbour"}', values: 4+0x20}
      - {series: 'reconciler_worker_slots{job="well",worker="starting"}', values: 0+0x20}
      - {series: 'reconciler_worker_busy_slots{job="well",worker="starting"}', values: 0+0x20}
      - {series: 'reconciler_worker_queue_depth{job="well",worker="starting"}', values: 5+0x20}
      - {series: 'reconciler_ready{job="ill"}', values: 0+0x20}
      - {series: 'reconciler_ready{job="well"}', values: 1+0x20}
      - {series: 'reconciler_shards{job="ill"}', values: 4+0x20}
      - {series: 'reconciler_shards_held{job="ill"}', values: 2+0x20}
      - {series: 'reconciler_shards{job="well",instance="a"}', values: 4+0x20}
      - {series: 'reconciler_shards{job="well",instance="b"}', values: 4+0x20}
      - {series: 'reconciler_shards_held{job="well",instance="a"}', values: 2+0x20}
      - {series: 'reconciler_shards_held{job="well",instance="b"}', values: 2+0x20}
      - {series: 'reconciler_watches{job="ill",state="failing"}', values: 1+0x20}
      - {series: 'reconciler_watches{job="well",state="watching"}', values: 1+0x20}
      - {series: 'reconciler_failing_keys{job="ill"}', values: 1+0x20}
      - {series: 'reconciler_worker_restarts_total{job="ill"}', values: 0+1x20}
      - {series: 'reconciler_worker_restarts_total{job="well"}', values: 9+0x20}
      - {series: 'reconciler_worker_slots{job="ill"}', values: 8+0x20}
      - {series: 'reconciler_worker_busy_slots{job="ill"}', values: 8+0x20}
      - {series: 'reconciler_worker_queue_depth{job="ill"}', values: 5+0x20}
      - {series: 'reconciler_worker_slots{job="well"}', values: 8+0x20}
      - {series: 'reconciler_worker_busy_slots{job="well"}', values: 8+0x20}
      - {series: 'reconciler_worker_queue_depth{job="well"}', values: 0+0x20}
    promql_expr_test:
      - expr: sum by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="ReconcilerDown",job="ill"}', value: 1}
          - {labels: '{alertname="ReconcilerNotReady",job="ill"}', value: 1}
          - {labels: '{alertname="ReconcilerShardsNotHeld",job="ill"}', value: 1}
          - {labels: '{alertname="ReconcilerWatchFailing",job="ill"}', value: 1}
          - {labels: '{alertname="ReconcilerKeysFailing",job="ill"}', value: 1}
          - {labels: '{alertname="ReconcilerWorkerRestarting",job="ill"}', value: 1}
          - {labels: '{alertname="ReconcilerWorkerSaturated",job="ill"}', value: 1}
