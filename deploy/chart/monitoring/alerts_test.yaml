# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a standby beside a leader is quiet, and two standbys are not
    interval: 1m
    input_series:
      - {series: 'rightsizer_leader{job="r",instance="a"}', values: 1x20 0x20}
      - {series: 'rightsizer_leader{job="r",instance="b"}', values: 0x41}
    alert_rule_test:
      - {alertname: RightsizerNoLeader, eval_time: 30m}
      - alertname: RightsizerNoLeader
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, job: r}
            exp_annotations: &noLeader
              summary: No recommender is at work.
              description: No replica leads, or none is scraped. Recommendations stand still, and OOM kills go unanswered.

  - name: a recommender that is gone
    interval: 1m
    input_series:
      - {series: 'rightsizer_leader{job="r",instance="a"}', values: 1x5 stale}
    alert_rule_test:
      - alertname: RightsizerNoLeader
        eval_time: 16m
        exp_alerts:
          - {exp_labels: {severity: warning}, exp_annotations: *noLeader}

  - name: old samples matter only on a leader that has VPAs
    interval: 1m
    input_series:
      - {series: 'rightsizer_newest_sample_age_seconds{instance="leader"}', values: 0+60x20 30x5}
      - {series: 'rightsizer_leader{instance="leader"}', values: 1x26}
      - {series: 'rightsizer_vpas{instance="leader"}', values: 5x26}
      - {series: 'rightsizer_newest_sample_age_seconds{instance="standby"}', values: 0+60x26}
      - {series: 'rightsizer_leader{instance="standby"}', values: 0x26}
      - {series: 'rightsizer_vpas{instance="standby"}', values: 5x26}
      - {series: 'rightsizer_newest_sample_age_seconds{instance="idle"}', values: 0+60x26}
      - {series: 'rightsizer_leader{instance="idle"}', values: 1x26}
      - {series: 'rightsizer_vpas{instance="idle"}', values: 0x26}
    alert_rule_test:
      - {alertname: RightsizerNoFreshSamples, eval_time: 15m}
      - alertname: RightsizerNoFreshSamples
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: leader}
            exp_annotations:
              summary: The recommender gets no usage samples.
              description: The newest sample is 16m 0s old. Check the metrics source.
      - {alertname: RightsizerNoFreshSamples, eval_time: 21m}

  - name: writes that go on failing alert, and a few conflicts or one burst do not
    interval: 1m
    input_series:
      - {series: 'rightsizer_writes_total{kind="checkpoint",result="error"}', values: 0+3x60}
      - {series: 'rightsizer_writes_total{kind="checkpoint",result="ok"}', values: 0+1x60}
      - {series: 'rightsizer_writes_total{kind="status",result="error"}', values: 0+1x60}
      - {series: 'rightsizer_writes_total{kind="status",result="ok"}', values: 0+20x60}
      - {series: 'rightsizer_writes_total{kind="delete",result="error"}', values: 0x10 50x50}
      - {series: 'rightsizer_writes_total{kind="delete",result="ok"}', values: 0x60}
    alert_rule_test:
      - {alertname: RightsizerWritesFailing, eval_time: 14m}
      - alertname: RightsizerWritesFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, kind: checkpoint}
            exp_annotations:
              summary: The API server refuses the recommender's writes.
              description: 75% of checkpoint writes fail. The recommender's log gives the cause.

  - name: kills alert at a cap, across a failover, but not once and not while memory can rise
    interval: 5m
    input_series:
      - {series: 'rightsizer_container_oom_kills_total{instance="a",namespace="shop",vpa="cart",container="capped"}', values: 0 1 2 stale}
      - {series: 'rightsizer_container_oom_kills_total{instance="b",namespace="shop",vpa="cart",container="capped"}', values: _ _ _ 0 1 2x3}
      - {series: 'rightsizer_recommendation_memory_bytes{instance="b",namespace="shop",vpa="cart",container="capped",bound="target"}', values: _ _ _ 1000x5}
      - {series: 'rightsizer_recommendation_memory_bytes{instance="b",namespace="shop",vpa="cart",container="capped",bound="uncapped"}', values: _ _ _ 1500x5}
      - {series: 'rightsizer_container_oom_kills_total{namespace="shop",vpa="cart",container="once"}', values: 0 1x7}
      - {series: 'rightsizer_recommendation_memory_bytes{namespace="shop",vpa="cart",container="once",bound="target"}', values: 1000x8}
      - {series: 'rightsizer_recommendation_memory_bytes{namespace="shop",vpa="cart",container="once",bound="uncapped"}', values: 1500x8}
      - {series: 'rightsizer_container_oom_kills_total{namespace="shop",vpa="cart",container="rising"}', values: 0+1x8}
      - {series: 'rightsizer_recommendation_memory_bytes{namespace="shop",vpa="cart",container="rising",bound="target"}', values: 1000+500x8}
      - {series: 'rightsizer_recommendation_memory_bytes{namespace="shop",vpa="cart",container="rising",bound="uncapped"}', values: 1000+500x8}
    alert_rule_test:
      - {alertname: RightsizerOOMLoopAtCap, eval_time: 15m}
      - alertname: RightsizerOOMLoopAtCap
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, vpa: cart, container: capped}
            exp_annotations:
              summary: A container is OOM-killed again and again, and its memory is not rising.
              description: The conditions of VPA shop/cart say what holds back container capped.

  - name: kills alert when the target has stopped rising, but not when a raise has ended them
    interval: 5m
    input_series:
      - {series: 'rightsizer_container_oom_kills_total{namespace="shop",vpa="cart",container="unapplied"}', values: 0+1x12}
      - {series: 'rightsizer_recommendation_memory_bytes{namespace="shop",vpa="cart",container="unapplied",bound="target"}', values: 1000 1500x11}
      - {series: 'rightsizer_container_oom_kills_total{namespace="shop",vpa="cart",container="cured"}', values: 0 2 4 5x9}
      - {series: 'rightsizer_recommendation_memory_bytes{namespace="shop",vpa="cart",container="cured",bound="target"}', values: 250 400 800 2400x9}
    alert_rule_test:
      - {alertname: RightsizerOOMLoopAtCap, eval_time: 25m}
      - &unapplied
        alertname: RightsizerOOMLoopAtCap
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, vpa: cart, container: unapplied}
            exp_annotations:
              summary: A container is OOM-killed again and again, and its memory is not rising.
              description: The conditions of VPA shop/cart say what holds back container unapplied.
      - {<<: *unapplied, eval_time: 50m}

  - name: a rollback alerts for an hour
    interval: 5m
    input_series:
      - {series: 'rightsizer_rollbacks_total{job="r"}', values: 0 0 1x20}
    alert_rule_test:
      - {alertname: RightsizerRolledBack, eval_time: 5m}
      - alertname: RightsizerRolledBack
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: r}
            exp_annotations:
              summary: A container failed below its declared size, and has been given that size back.
              description: The VPA has the condition RolledBack, and a Warning event that says what failed and until when the size stays.
      - {alertname: RightsizerRolledBack, eval_time: 75m}

  - name: a failed trial alerts for an hour with its harm, and not again for a new leader
    interval: 5m
    input_series:
      - series: 'rightsizer_trial_failed{job="r",instance="a",namespace="shop",vpa="db",container="app",tried="100Mi",harm="disk reads rose from 2/s to 50/s",restored="1Gi"}'
        values: _ _ 1x20 stale
      - series: 'rightsizer_trial_failed{job="r",instance="b",namespace="shop",vpa="db",container="app",tried="100Mi",harm="disk reads rose from 2/s to 50/s",restored="1Gi"}'
        values: _x26 1x20
    alert_rule_test:
      - {alertname: RightsizerTrialFailed, eval_time: 5m}
      - alertname: RightsizerTrialFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels:
              {severity: warning, job: r, namespace: shop, vpa: db, container: app, tried: 100Mi, harm: disk reads rose from 2/s to 50/s, restored: 1Gi}
            exp_annotations:
              summary: A lower memory limit made a container slow, and has been taken back.
              description: >-
                Container app of VPA shop/db was tried with a memory limit of 100Mi, and its disk reads rose from 2/s to 50/s. Its limit goes back to 1Gi.
      - {alertname: RightsizerTrialFailed, eval_time: 75m}
      - {alertname: RightsizerTrialFailed, eval_time: 185m}

  - name: a stuck resize alerts once, by VPA where it can
    interval: 1m
    input_series:
      - {series: 'rightsizer_resizes_stuck{job="full",namespace="shop",vpa="cart",reason="Infeasible"}', values: 2x20}
      - {series: 'rightsizer_pods_resize_stuck{job="full",reason="Infeasible"}', values: 2x20}
      - {series: 'rightsizer_resizes_stuck{job="full",namespace="shop",vpa="brief",reason="Deferred"}', values: 1x5 0x15}
      - {series: 'rightsizer_pods_resize_stuck{job="full",reason="Deferred"}', values: 1x5 0x15}
      - {series: 'rightsizer_pods_resize_stuck{job="totals",reason="Deferred"}', values: 3x20}
    alert_rule_test:
      - {alertname: RightsizerResizeStuck, eval_time: 14m}
      - alertname: RightsizerResizeStuck
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: full, namespace: shop, vpa: cart, reason: Infeasible}
            exp_annotations:
              summary: A resize in place does not finish.
              description: "Pods stuck as Infeasible under VPA shop/cart: 2."
          - exp_labels: {severity: warning, job: totals, reason: Deferred}
            exp_annotations:
              summary: A resize in place does not finish.
              description: "Pods stuck as Deferred: 3."

  - name: a stale pod cgroup gives the command, unless it is healed within minutes
    interval: 1m
    input_series:
      - {series: 'rightsizer_resizes_stuck{job="r",namespace="shop",vpa="web",reason="StalePodCgroup"}', values: 1x20}
      - {series: 'rightsizer_resizes_stuck{job="r",namespace="shop",vpa="healed",reason="StalePodCgroup"}', values: 1x2 stale}
      - {series: 'rightsizer_pods_resize_stuck{job="r",reason="StalePodCgroup"}', values: 1x20}
      - {series: 'rightsizer_pods_resize_stuck{job="totals",reason="StalePodCgroup"}', values: 1x20}
    alert_rule_test:
      - {alertname: RightsizerStalePodCgroup, eval_time: 4m}
      - {alertname: RightsizerResizeStuck, eval_time: 20m}
      - alertname: RightsizerStalePodCgroup
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: r, namespace: shop, vpa: web, reason: StalePodCgroup}
            exp_annotations:
              summary: A kubelet bug keeps a resized pod at its old memory limit.
              description: >-
                Run kubectl delete pod -n shop POD. This prints the whole command:
                kubectl get vpa -n shop web -o json | grep -o 'kubectl delete pod [-a-z0-9. ]*'
          - exp_labels: {severity: critical, job: totals, reason: StalePodCgroup}
            exp_annotations:
              summary: A kubelet bug keeps a resized pod at its old memory limit.
              description: >-
                Run kubectl delete pod -n NAMESPACE POD. This prints the whole command:
                kubectl get vpa -A -o json | grep -o 'kubectl delete pod [-a-z0-9. ]*'
