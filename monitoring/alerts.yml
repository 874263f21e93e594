groups:
  - name: sharded-reconciler
    rules:
      - alert: ReconcilerDown
        expr: >-
          max by (job, namespace, operator) (last_over_time(reconciler_build_info{operator!=""}[6h]))
          unless on (job, namespace, operator) reconciler_build_info
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.operator }} answers, though one did in the last 6 hours."

      - alert: ReconcilerNotReady
        expr: reconciler_ready == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not able to work. Run `reconciler status` in it."

      - alert: ReconcilerShardsNotHeld
        expr: >-
          sum by (job, namespace, operator) (reconciler_shards_held)
          < max by (job, namespace, operator) (reconciler_shards)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A Lease of {{ $labels.operator }} has no holder, so some keys do not run."

      - alert: ReconcilerWatchFailing
        expr: reconciler_watches{state="failing"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Changes of {{ $labels.resource }} are not seen. `reconciler status` says why."

      - alert: ReconcilerKeysFailing
        expr: reconciler_failing_keys > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Keys of {{ $labels.controller }} keep failing. `reconciler top` names them."

      - alert: ReconcilerWorkerRestarting
        expr: increase(reconciler_worker_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "Worker {{ $labels.worker }} keeps dying, hanging or outgrowing its memory."

      - alert: ReconcilerWorkerSaturated
        expr: >-
          reconciler_worker_busy_slots >= (reconciler_worker_slots > 0)
          and reconciler_worker_queue_depth > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Keys queue for worker {{ $labels.worker }}. Raise --workers or --threads."
