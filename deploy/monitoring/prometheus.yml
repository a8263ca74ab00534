# Put your own addresses here, and list every standby too. Keep the job names and the label "cluster":
# alerts.yml and dashboard.json use them. For a service with TLS, add "scheme: https".
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: berth-gcs
    static_configs: &gcs
      - { targets: ['127.0.0.1:7400'], labels: { cluster: main } }

  - job_name: berth-worker-gateway
    static_configs:
      - { targets: ['127.0.0.1:7401'], labels: { cluster: main } }

  - job_name: berth-scheduler
    static_configs:
      - { targets: ['127.0.0.1:7402'], labels: { cluster: main } }

  # Leave this job out if you run no autoscaler.
  - job_name: berth-autoscaler
    static_configs:
      - { targets: ['127.0.0.1:7403'], labels: { cluster: main } }

  # The shares of the projects that the token may see.
  - job_name: berth-projects
    metrics_path: /metrics/projects
    authorization: { credentials_file: prometheus.token }
    static_configs: *gcs
