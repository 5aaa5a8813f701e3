# docker compose up -d                       one server with an SQLite store, on 127.0.0.1:50051
# docker compose --profile cluster up -d     also two replicas and PostgreSQL behind a proxy, on
#                                            127.0.0.1:50052, and Prometheus on 127.0.0.1:9090
# Secrets come from .env in this folder: see docs/operations.md.
name: viterbi

x-locked-down: &locked-down
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-environment: &environment
  VITERBI_TOKEN: ${VITERBI_TOKEN:?put the token that may decode in deploy/.env}
  VITERBI_ADMIN_TOKEN: ${VITERBI_ADMIN_TOKEN:?put the token that may change models in deploy/.env}
  VITERBI_METRICS_LISTEN: 0.0.0.0:9464
  VITERBI_LOG_FORMAT: json

x-server: &server
  <<: *locked-down
  build: ..
  mem_limit: 2g
  # --drain-delay (5 s), --drain-grace (10 s) and a margin.
  stop_grace_period: 30s

services:
  server:
    <<: *server
    environment: *environment
    ports: ["127.0.0.1:50051:50051"]
    volumes: ["models:/data"]

  replica:
    <<: *server
    profiles: [cluster]
    deploy:
      replicas: 2
    environment:
      <<: *environment
      VITERBI_STORE: postgresql://viterbi@postgres/viterbi
      PGPASSWORD: ${POSTGRES_PASSWORD:-}
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: docker.io/library/postgres:15
    profiles: [cluster]
    restart: unless-stopped
    environment:
      POSTGRES_USER: viterbi
      # The image refuses to start without one.
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, viterbi]
      interval: 2s
      start_period: 60s

  proxy:
    <<: *locked-down
    image: docker.io/library/haproxy:2.6
    profiles: [cluster]
    environment:
      PROXY_LISTEN: 0.0.0.0:50051
      REPLICAS: replica:50051
    ports: ["127.0.0.1:50052:50051"]
    volumes: ["./proxy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    stop_grace_period: 30s
    depends_on: [replica]

  prometheus:
    <<: *locked-down
    image: docker.io/prom/prometheus:v2.53.0
    profiles: [cluster]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./monitoring:/etc/prometheus:ro", "prometheus:/prometheus"]

volumes:
  models:
  postgres:
  prometheus:
