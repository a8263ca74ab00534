# deploy/compose/write-env.sh && docker compose up --detach --wait
# The API and the gateway are published on loopback only. Put a proxy that ends TLS in front to reach further.
name: berth

x-berth: &berth
  build: .
  init: true
  restart: unless-stopped
  healthcheck:
    test:
      - CMD
      - node
      - --eval
      - "fetch('http://127.0.0.1:' + process.env.BERTH_PORT + '/readyz').then((r) => process.exit(r.ok ? 0 : 1))"
    interval: 5s
    timeout: 5s
    start_period: 60s

x-settings: &settings
  BERTH_NATS_URL: nats://nats:4222
  BERTH_NATS_USER: berth
  BERTH_NATS_PASSWORD: ${BERTH_NATS_PASSWORD:?run deploy/compose/write-env.sh}
  BERTH_SERVICE_TOKEN: ${BERTH_SERVICE_TOKEN:?run deploy/compose/write-env.sh}
  BERTH_HOST: 0.0.0.0
  BERTH_BEHIND_PROXY: 'true'

services:
  postgres:
    image: postgres:17-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/compose/write-env.sh}
      BERTH_GCS_DATABASE_PASSWORD: ${BERTH_GCS_DATABASE_PASSWORD:?run deploy/compose/write-env.sh}
      BERTH_AUTOSCALER_DATABASE_PASSWORD: ${BERTH_AUTOSCALER_DATABASE_PASSWORD:?run deploy/compose/write-env.sh}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/compose/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    networks: [control]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 5s
      start_period: 60s

  nats:
    image: nats:2.10-alpine
    restart: unless-stopped
    command: [nats-server, --config, /etc/nats/berth.conf]
    configs:
      - { source: nats, target: /etc/nats/berth.conf }
    volumes: [nats:/data]
    networks: [control]
    healthcheck:
      test: [CMD, wget, -q, --spider, 'http://127.0.0.1:8222/healthz']
      interval: 5s
      start_period: 60s

  gcs:
    <<: *berth
    command: [service, gcs]
    environment:
      <<: *settings
      BERTH_PORT: 7400
      BERTH_DATABASE_URL: postgres://gcs:${BERTH_GCS_DATABASE_PASSWORD}@postgres:5432/gcs
      BERTH_ADMIN_TOKEN: ${BERTH_ADMIN_TOKEN:?run deploy/compose/write-env.sh}
    ports: ['127.0.0.1:7400:7400']
    networks: [control, default]

  worker-gateway:
    <<: *berth
    command: [service, worker-gateway]
    environment:
      <<: *settings
      BERTH_PORT: 7401
    ports: ['127.0.0.1:7401:7401']
    networks: [control, default]

  scheduler:
    <<: *berth
    command: [service, scheduler]
    environment:
      <<: *settings
      BERTH_PORT: 7402
    networks: [control]

  autoscaler:
    <<: *berth
    command: [service, autoscaler]
    environment:
      <<: *settings
      BERTH_PORT: 7403
      BERTH_DATABASE_URL: postgres://autoscaler:${BERTH_AUTOSCALER_DATABASE_PASSWORD}@postgres:5432/autoscaler
      BERTH_PROVIDERS: /etc/berth/providers/providers.yaml
    volumes: ['./deploy/compose/providers:/etc/berth/providers:ro']
    networks: [control]

  # Makes the worker's token, once.
  worker-token:
    build: .
    user: root
    entrypoint: [sh, -c]
    command:
      - umask 077; test -s /var/lib/berth/token || berth token create local-1 --role worker --node local-1 >/var/lib/berth/token
    environment:
      BERTH_URL: http://gcs:7400
      BERTH_TOKEN: ${BERTH_ADMIN_TOKEN}
    volumes: [worker:/var/lib/berth]
    depends_on:
      gcs: { condition: service_healthy }

  # Not on the control network, so tasks cannot reach Postgres or NATS.
  worker:
    build: .
    init: true
    restart: unless-stopped
    user: root
    # To measure the shared memory of tasks, which run as another user.
    cap_add: [SYS_PTRACE]
    command:
      - worker
      - --join=ws://worker-gateway:7401
      - --allow-plaintext
      - --token-file=/var/lib/berth/token
      - --name=local-1
      - --dir=/var/lib/berth/worker
      - --user=node
    stop_signal: SIGINT
    stop_grace_period: 30s
    volumes: [worker:/var/lib/berth]
    depends_on:
      worker-token: { condition: service_completed_successfully }

configs:
  nats:
    content: |
      listen: "0.0.0.0:4222"
      http: "127.0.0.1:8222"
      jetstream { store_dir: "/data" }
      authorization { users: [{ user: "berth", password: "${BERTH_NATS_PASSWORD}" }] }

networks:
  control:

volumes:
  postgres:
  nats:
  worker:
