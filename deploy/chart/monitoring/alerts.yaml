# Prometheus rules. docs/operations.md says what to do about each.
groups:
  - name: rightsizer
    rules:
      - alert: RightsizerNoLeader
        expr: max by (job) (rightsizer_leader) == 0 or absent(rightsizer_leader)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: No recommender is at work.
          description: No replica leads, or none is scraped. Recommendations stand still, and OOM kills go unanswered.

      - alert: RightsizerNoFreshSamples
        expr: rightsizer_newest_sample_age_seconds > 600 and rightsizer_leader == 1 and rightsizer_vpas > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The recommender gets no usage samples.
          description: The newest sample is {{ $value | humanizeDuration }} old. Check the metrics source.

      # The short window keeps one burst of errors from alerting.
      - alert: RightsizerWritesFailing
        expr: |
          sum without (result) (rate(rightsizer_writes_total{result="error"}[30m]))
            / sum without (result) (rate(rightsizer_writes_total[30m])) > 0.25
          and sum without (result) (rate(rightsizer_writes_total{result="error"}[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The API server refuses the recommender's writes.
          description: "{{ $value | humanizePercentage }} of {{ $labels.kind }} writes fail. The recommender's log gives the cause."

      # Summed over replicas, so that kills before and after a failover add up. A loop is not being cured if a cap holds
      # the target down, or if the kills go on and the target no longer rises, as when it reaches no pod.
      - alert: RightsizerOOMLoopAtCap
        expr: |
          sum by (job, namespace, vpa, container) (increase(rightsizer_container_oom_kills_total[1h])) >= 3
          and on (job, namespace, vpa, container) (
            rightsizer_recommendation_memory_bytes{bound="uncapped"}
              > ignoring (bound) rightsizer_recommendation_memory_bytes{bound="target"}
            or
            sum by (job, namespace, vpa, container) (increase(rightsizer_container_oom_kills_total[25m])) > 0
            unless on (job, namespace, vpa, container)
              delta(rightsizer_recommendation_memory_bytes{bound="target"}[30m]) > 0
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A container is OOM-killed again and again, and its memory is not rising.
          description: The conditions of VPA {{ $labels.namespace }}/{{ $labels.vpa }} say what holds back container {{ $labels.container }}.

      - alert: RightsizerRolledBack
        expr: sum by (job) (increase(rightsizer_rollbacks_total[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: A container failed below its declared size, and has been given that size back.
          description: The VPA has the condition RolledBack, and a Warning event that says what failed and until when the size stays.

      # The series lasts until the next trial, so only its first hour alerts.
      - alert: RightsizerTrialFailed
        expr: |
          max by (job, namespace, vpa, container, tried, harm, restored) (rightsizer_trial_failed)
          unless on (job, namespace, vpa, container, tried, harm) max_over_time(rightsizer_trial_failed[1d] offset 1h)
        labels:
          severity: warning
        annotations:
          summary: A lower memory limit made a container slow, and has been taken back.
          description: >-
            Container {{ $labels.container }} of VPA {{ $labels.namespace }}/{{ $labels.vpa }} was tried with a memory limit of {{ $labels.tried }},
            and its {{ $labels.harm }}. Its limit goes back to {{ $labels.restored }}.

      # The wait leaves time for rightsizer to evict the pod, or for the updater to heal it.
      - alert: RightsizerStalePodCgroup
        expr: |
          max by (job, namespace, vpa, reason) (rightsizer_resizes_stuck{reason="StalePodCgroup"}) > 0
          or on (job, reason) max by (job, reason) (rightsizer_pods_resize_stuck{reason="StalePodCgroup"}) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A kubelet bug keeps a resized pod at its old memory limit.
          description: >-
            Run kubectl delete pod -n {{ or $labels.namespace "NAMESPACE" }} POD. This prints the whole command:
            kubectl get vpa {{ if $labels.vpa }}-n {{ $labels.namespace }} {{ $labels.vpa }}{{ else }}-A{{ end }} -o json
            | grep -o 'kubectl delete pod [-a-z0-9. ]*'

      # With --per-container-metrics=false only the total is there.
      - alert: RightsizerResizeStuck
        expr: |
          max by (job, namespace, vpa, reason) (rightsizer_resizes_stuck{reason!="StalePodCgroup"}) > 0
          or on (job, reason) max by (job, reason) (rightsizer_pods_resize_stuck{reason!="StalePodCgroup"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A resize in place does not finish.
          description: "Pods stuck as {{ $labels.reason }}{{ if $labels.vpa }} under VPA {{ $labels.namespace }}/{{ $labels.vpa }}{{ end }}: {{ $value }}."
