rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'wary_group_verdicts{instance="a",group="db.service"}', values: "0 0 1 1 0x200" }
      - { series: 'wary_verdicts_direct_total{instance="a"}', values: "0 0 1x200" }
      - { series: 'wary_verdicts_indirect_total{instance="a"}', values: "0x200" }
      - { series: 'wary_monitor_blind{instance="a"}', values: "0x30 1x10 0x160" }
      - { series: 'wary_info{instance="a",mode="detect"}', values: "1x200" }
      - { series: 'wary_monitor_blind{instance="strict"}', values: "1x200" }
      - { series: 'wary_info{instance="strict",mode="strict"}', values: "1x200" }
      - { series: 'wary_enabled{instance="a"}', values: "1x60 0x140" }
      - { series: 'wary_enabled{instance="stock"}', values: "0x200" }
    promql_expr_test:
      - { expr: 'count(ALERTS{alertstate="firing"})', eval_time: 1m, exp_samples: [] }
      - expr: count by (alertname, group) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - { labels: '{alertname="WaryVerdict",group="db.service"}', value: 1 }
          - { labels: '{alertname="WaryRecentVerdict"}', value: 1 }
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 39m
        exp_samples: [{ labels: '{alertname="WaryMonitorBlind",instance="a"}', value: 1 }]
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples: [{ labels: '{alertname="WaryTurnedOff",instance="a"}', value: 1 }]
