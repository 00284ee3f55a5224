# SPDX-License-Identifier: MIT
rule_files: [upmu.rules.yml]
evaluation_interval: 1m
group_eval_order: [upmu-recording, upmu-alerts]

tests:
  - name: sockets add up, and a restart is no spike
    interval: 1m
    input_series:
      - series: upmu_energy_joules_total{instance="a", socket="0"}
        values: 0+6000x10
      - series: upmu_energy_joules_total{instance="a", socket="1"}
        values: 0+3000x7 3000+3000x2
      - series: upmu_instructions_total{instance="a"}
        values: 0+180x10
      - series: upmu_cycles_total{instance="a"}
        values: 0+120x10
      - series: upmu_instructions_total{instance="idle"}
        values: 0+0x10
      - series: upmu_cycles_total{instance="idle"}
        values: 0+0x10
    promql_expr_test:
      - expr: instance:upmu_power_watts:rate5m + 0
        eval_time: 10m
        exp_samples: [{labels: '{instance="a"}', value: 150}]
      - expr: instance:upmu_instructions_per_cycle:ratio_rate5m + 0
        eval_time: 10m
        exp_samples: [{labels: '{instance="a"}', value: 1.5}]

  - name: units and pods add up their cgroups
    interval: 1m
    input_series:
      - series: upmu_cgroup_energy_joules_total{instance="a", cgroup="/db.service", unit="db.service"}
        values: 0+600x10
      - series: upmu_cgroup_energy_joules_total{instance="a", cgroup="/db.service/x", unit="db.service"}
        values: 0+60x10
      - series: upmu_cgroup_energy_joules_total{instance="a", cgroup="idle"}
        values: 0+6000x10
      - series: upmu_cgroup_mem_bytes_total{instance="a", cgroup="/p/1", namespace="shop", pod="web"}
        values: 0+120x10
      - series: upmu_cgroup_mem_bytes_total{instance="a", cgroup="/p/2", namespace="shop", pod="web"}
        values: 0+60x10
    promql_expr_test:
      - expr: unit:upmu_power_watts:rate5m + 0
        eval_time: 10m
        exp_samples: [{labels: '{instance="a", unit="db.service"}', value: 11}]
      - expr: pod:upmu_mem_bytes:rate5m + 0
        eval_time: 10m
        exp_samples: [{labels: '{instance="a", namespace="shop", pod="web"}', value: 3}]

  - name: only an event that was there can be lost
    interval: 1m
    input_series:
      - series: upmu_event_info{instance="a", event="energy", metric="m", quality="measured"}
        values: 1+0x5 stale
      - series: upmu_event_info{instance="a", event="energy", metric="m", quality="unavailable", note="why"}
        values: _x6 1+0x24
      - series: upmu_event_info{instance="vm", event="energy", metric="m", quality="unavailable"}
        values: 1+0x30
    alert_rule_test:
      - {alertname: UpmuEventLost, eval_time: 10m}
      - alertname: UpmuEventLost
        eval_time: 30m
        exp_alerts:
          - exp_labels:
              {severity: warning, instance: a, event: energy, metric: m, quality: unavailable, note: why}
            exp_annotations: {summary: "a no longer counts energy: why"}

  - name: a stale file, a full table and a slowed victim
    interval: 1m
    input_series:
      - series: upmu_serve_reading_timestamp_seconds{instance="a"}
        values: 0+0x20
      - series: upmu_serve_reading_timestamp_seconds{instance="b"}
        values: 0+60x20
      - series: upmu_serve_cgroups{instance="a"}
        values: 5000+0x20
      - series: upmu_serve_cgroups_limit{instance="a"}
        values: 5000+0x20
      - series: upmu_serve_cgroups{instance="b"}
        values: 4999+0x20
      - series: upmu_serve_cgroups_limit{instance="b"}
        values: 5000+0x20
      - series: upmu_sched_victim_speed{instance="a", victim="db"}
        values: 50+0x20
      - series: upmu_sched_victim_solo_speed{instance="a", victim="db"}
        values: 100+0x20
      - series: upmu_sched_victim_speed{instance="b", victim="db"}
        values: 95+0x20
      - series: upmu_sched_victim_solo_speed{instance="b", victim="db"}
        values: 100+0x20
    alert_rule_test:
      - alertname: UpmuReadingsStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: upmu serve has stopped on a}
      - alertname: UpmuTooManyCgroups
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "New cgroups on a get no series: raise --max-cgroups, or use --depth"
      - alertname: UpmuVictimSlowed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, victim: db}
            exp_annotations: {summary: db runs at 50% of its solo speed on a}

  - name: most of a busy bus is hogging, and most of a quiet one is not
    interval: 1m
    input_series:
      - series: upmu_mem_bytes_total{instance="busy"}
        values: 0+2400000000000x25
      - series: upmu_cgroup_mem_bytes_total{instance="busy", cgroup="/batch"}
        values: 0+1800000000000x25
      - series: upmu_cgroup_mem_bytes_total{instance="busy", cgroup="/web"}
        values: 0+600000000000x25
      - series: upmu_mem_bytes_total{instance="quiet"}
        values: 0+6000x25
      - series: upmu_cgroup_mem_bytes_total{instance="quiet", cgroup="/batch"}
        values: 0+6000x25
    alert_rule_test:
      - alertname: UpmuCgroupHogsMemoryBus
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: info, instance: busy, cgroup: /batch}
            exp_annotations: {summary: /batch makes 75% of the memory traffic on busy}
