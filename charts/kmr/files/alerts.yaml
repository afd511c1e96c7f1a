groups:
  - name: kmr
    rules:
      - alert: KmrHasNoLeader
        expr: absent(kmr_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No kmr operator is leading, so no job starts or ends. Check the operator's pods and their logs.
      - alert: KmrJobFailed
        # The second half catches a series' first failure, which increase() cannot see.
        expr: |
          increase(kmr_job_duration_seconds_count{outcome="Failed"}[15m]) > 0
          or (kmr_job_duration_seconds_count{outcome="Failed"} unless kmr_job_duration_seconds_count offset 15m)
        labels: {severity: warning}
        annotations:
          summary: A job in {{ $labels.namespace }} failed. `kubectl get mrj -o wide` there says why.
      - alert: KmrJobStuck
        expr: kmr_longest_in_phase_seconds{phase=~"Accepted|Committing"} > 1800
        labels: {severity: warning}
        annotations:
          summary: A job in {{ $labels.namespace }} has been {{ $labels.phase }} for half an hour. Its message says why.
      - alert: KmrReconcileErrors
        expr: sum by (reason) (rate(kmr_reconcile_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The operator keeps failing with {{ $labels.reason }}. Look for Warning Events on jobs.
