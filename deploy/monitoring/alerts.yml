# Prometheus alert rules for Berth. See docs/monitoring.md.
# A standby gcs or autoscaler reports 0 or nothing for the state of the cluster, so rules take the maximum.
groups:
  - name: berth-services
    rules:
      - alert: BerthNoLeader
        expr: count by (cluster) (up{job="berth-gcs"}) unless on (cluster) berth_gcs_leading == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No gcs leads the cluster {{ $labels.cluster }}.
          description: >-
            Nothing can be submitted or placed, and running tasks are paused when their leases lapse. Start a gcs.
            If one is running, its log says why it cannot use Postgres.

      - alert: BerthServiceDown
        expr: max by (cluster, job) (up{job=~"berth-worker-gateway|berth-scheduler|berth-autoscaler"}) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No process of {{ $labels.job }} answers.
          description: >-
            Without a scheduler nothing is placed, without a gateway no worker is heard, and without an autoscaler
            no machine is launched or ended. Read the service's log, and start it again.

      - alert: BerthReplicaDown
        expr: >-
          up{job=~"berth-gcs|berth-worker-gateway|berth-scheduler|berth-autoscaler"} == 0
          and on (cluster, job) up == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.job }} on {{ $labels.instance }} does not answer.'
          description: Another process does its work. Start this one again before that one fails too.

      - alert: BerthNatsDisconnected
        expr: berth_nats_connected == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.job }} on {{ $labels.instance }} is not connected to NATS.'
          description: The services cannot reach each other without NATS. Check the server and BERTH_NATS_URL.

      - alert: BerthCommitsSlow
        expr: histogram_quantile(0.99, sum by (cluster, le) (rate(berth_gcs_commit_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One commit in a hundred takes {{ $value | humanizeDuration }} or more.
          description: >-
            Every request and placement waits for a commit. Check the disk and the load of gcs's Postgres, and the
            network between them.

      # Services are scraped at different moments, so on a busy cluster their positions always differ.
      # These two rules therefore compare with where the ledger was a minute ago.
      - alert: BerthRelayBehind
        expr: berth_relay_position < berth_ledger_position offset 1m and berth_gcs_leading == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Events reach JetStream more than a minute late.
          description: >-
            Subscribers on the bus get no new events, and placement is slow. Check that JetStream has room and a
            quorum, and read the log of gcs on {{ $labels.instance }}.

      # An autoscaler does not follow the ledger while it is a standby, or has no node type.
      - alert: BerthFollowerBehind
        expr: >-
          berth_ledger_position{job!="berth-gcs"}
          < on (cluster) group_left () max by (cluster) (berth_ledger_position{job="berth-gcs"} offset 1m)
          unless berth_ledger_position{job="berth-autoscaler"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.job }} on {{ $labels.instance }} is more than a minute behind the ledger.'
          description: >-
            It acts on an old state of the cluster. Read its log: it may be overloaded, or of a release that cannot
            read the latest events.

  - name: berth-nodes
    rules:
      - alert: BerthNodesDead
        expr: max by (cluster) (berth_nodes{state="dead", drained="false"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Nodes that nobody drained are dead: {{ $value }}.'
          description: >-
            "berth nodes" lists them. Start their workers again. To end the alert for a machine that stays off, drain
            or retire its node.

      - alert: BerthManyNodesDead
        expr: >-
          max by (cluster) (berth_nodes{state="dead", drained="false"})
          / sum by (cluster) (max by (cluster, state) (berth_nodes{drained="false"})) > 0.25
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value | humanizePercentage }} of the nodes are dead.'
          description: Check the power, and the network between the workers and the gateways.

      - alert: BerthNodesQuarantined
        expr: max by (cluster) (berth_nodes_quarantined) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Nodes are quarantined: {{ $value }}.'
          description: >-
            Tasks fail on them and succeed elsewhere. "berth nodes" lists them. Once a machine is mended, "berth
            undrain" lifts its quarantine.

      - alert: BerthAutoscalerNoLeader
        expr: max by (cluster) (berth_leading) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: An autoscaler runs, but none leads.
          description: No machine is launched or ended. The autoscaler's log says why it cannot use Postgres.

      - alert: BerthInstancesFailing
        expr: sum by (cluster, step) (increase(berth_instance_failures_total[30m])) > 2
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Instances keep failing to {{ $labels.step }}.
          description: >-
            "berth scale status" shows the provider's errors. An instance that fails to terminate still costs money.

  - name: berth-work
    rules:
      - alert: BerthWorkWaitingLong
        expr: max by (cluster) (berth_queue_longest_wait_seconds) > 24 * 3600
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A job or group has waited {{ $value | humanizeDuration }} with nothing running.
          description: Find it with "berth jobs --state pending", and ask "berth why".

      - alert: BerthGuaranteeUnmet
        expr: >-
          max by (cluster, project, resource)
          (berth_project_waiting > 0 and berth_project_held + berth_project_waiting <= berth_project_guarantee)
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The project {{ $labels.project }} waits for {{ $labels.resource }} that it is guaranteed.
          description: >-
            The cluster may have promised more than its living nodes have, or the work may fit no node. See "berth
            shares" and "berth why".

      - alert: BerthProjectsNotScraped
        expr: up{job="berth-projects"} == 0 and on (cluster, instance) berth_gcs_leading == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Prometheus cannot read the shares of the projects.
          description: Its token may have been revoked. Prometheus shows the error on its page of targets.
