# SPDX-License-Identifier: MIT
# Rules for `upmu serve`. They hold under any --by. Test them with:
#   promtool test rules upmu.rules.test.yml
groups:
  - name: upmu-recording
    rules:
      - record: instance:upmu_power_watts:rate5m
        expr: sum by (job, instance) (rate(upmu_energy_joules_total[5m]))

      - record: instance:upmu_mem_bytes:rate5m
        expr: sum by (job, instance) (rate(upmu_mem_bytes_total[5m]))

      - record: instance:upmu_instructions_per_cycle:ratio_rate5m
        expr: |
          sum by (job, instance) (rate(upmu_instructions_total[5m]))
            / (sum by (job, instance) (rate(upmu_cycles_total[5m])) > 0)

      # These need --by cgroup.
      - record: unit:upmu_power_watts:rate5m
        expr: sum by (job, instance, unit) (rate(upmu_cgroup_energy_joules_total{unit!=""}[5m]))

      - record: pod:upmu_mem_bytes:rate5m
        expr: sum by (job, instance, namespace, pod) (rate(upmu_cgroup_mem_bytes_total{pod!=""}[5m]))

      - record: cgroup:upmu_mem_bytes_share:ratio_rate5m
        expr: |
          rate(upmu_cgroup_mem_bytes_total{cgroup=~"/.*"}[5m])
            / on (job, instance) group_left () (instance:upmu_mem_bytes:rate5m > 0)

  - name: upmu-alerts
    rules:
      # What a machine never had is no news.
      - alert: UpmuEventLost
        expr: |
          upmu_event_info{quality="unavailable"}
            and on (job, instance, metric) last_over_time(upmu_event_info{quality!="unavailable"}[6h])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} no longer counts {{ $labels.event }}: {{ $labels.note }}"

      # node_exporter goes on serving a textfile whose writer has stopped.
      - alert: UpmuReadingsStale
        expr: time() - upmu_serve_reading_timestamp_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "upmu serve has stopped on {{ $labels.instance }}"

      - alert: UpmuTooManyCgroups
        expr: upmu_serve_cgroups >= upmu_serve_cgroups_limit
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "New cgroups on {{ $labels.instance }} get no series: raise --max-cgroups, or use --depth"

      # Set the rate to about half of the peak that `upmu doctor --verify` reports.
      - alert: UpmuCgroupHogsMemoryBus
        expr: |
          cgroup:upmu_mem_bytes_share:ratio_rate5m > 0.7
            and on (job, instance) instance:upmu_mem_bytes:rate5m > 20e9
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.cgroup }} makes {{ $value | humanizePercentage }} of the memory traffic on {{ $labels.instance }}"

      - alert: UpmuVictimSlowed
        expr: upmu_sched_victim_speed / upmu_sched_victim_solo_speed < 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.victim }} runs at {{ $value | humanizePercentage }} of its solo speed on {{ $labels.instance }}"
