# For `promtool test rules`.
rule_files: [../charts/kmr/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: kmr_leader, values: 1x20 0x40}
      - {series: 'kmr_job_duration_seconds_count{namespace="etl",outcome="Failed"}', values: _x30 1x30}
      - {series: 'kmr_longest_in_phase_seconds{namespace="etl",phase="Accepted"}', values: 0+60x60}
      - {series: 'kmr_reconcile_errors_total{reason="StoreDenied"}', values: 0+1x60}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 35m
        exp_samples: [{labels: "{}", value: 4}]
      - expr: ALERTS{alertname="KmrJobFailed"}
        eval_time: 55m
        exp_samples: []
