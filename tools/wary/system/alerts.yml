# Prometheus's alert rules for the metrics of `wary metrics`, run as root.
groups:
  - name: wary
    rules:
      - alert: WaryVerdict
        expr: wary_group_verdicts > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.group }} on {{ $labels.instance }} behaved like a side-channel probe"
          description: Read `journalctl WARY_EVENT=verdict`. If it is a false alarm, use `wary pardon`.

      # For a process that ended between two scrapes.
      - alert: WaryRecentVerdict
        expr: increase(wary_verdicts_direct_total[15m]) + increase(wary_verdicts_indirect_total[15m]) > 0 or increase(wary_verdicts_branch_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has had a verdict in the last 15 minutes"

      - alert: WaryMonitorBlind
        expr: wary_monitor_blind == 1 and on (instance, job) wary_info{mode="detect"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The monitor on {{ $labels.instance }} is blind: see /sys/kernel/wary/monitor_state"

      - alert: WaryMonitorLent
        expr: wary_monitor_lent == 1
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has lent its counters for two hours, and detects nothing"

      - alert: WaryNotEnforcing
        expr: wary_enforcing == 0
        for: 7d
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} has only reported verdicts for a week"

      - alert: WaryTurnedOff
        expr: wary_enabled == 0 and max_over_time(wary_enabled[1d]) == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} was booted without wary"

      - alert: WaryQuarantineFailed
        expr: increase(wary_quarantine_failures_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A suspect on {{ $labels.instance }} could not be moved to the quarantine CPUs"
