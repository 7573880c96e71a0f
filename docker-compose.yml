# A whole cluster on one machine, with the demo's agent and tools. See docs/operations.md.
#
#   docker compose up --scale subagent=4
#   docker compose run --rm cli run billing 'Settle INV-1042'
name: interlock

x-interlock: &interlock
  build: .
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

x-environment: &environment
  INTERLOCK_CONFIG: /etc/interlock/interlock.toml
  REDIS_ADDRESS: redis:6379
  DEMO_URL: http://tools:7430
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318

x-health: &health
  interval: 3s
  timeout: 3s
  retries: 20

services:
  secrets:
    <<: *interlock
    entrypoint: [sh, /etc/interlock/make-secrets, /secrets/redis, /secrets/subagents, /callers/admin, /callers/monitor]
    volumes:
      - ./deploy/compose:/etc/interlock:ro
      - secrets:/secrets
      - callers:/callers

  redis:
    image: redis:8-alpine
    user: redis
    restart: unless-stopped
    command:
      - sh
      - -c
      - >-
        exec redis-server --bind 0.0.0.0 --port 6379 --dir /data --requirepass "$$(cat /secrets/redis)"
        --appendonly yes --appendfsync always --maxmemory-policy noeviction --save ""
    volumes:
      - redis:/data
      - secrets:/secrets:ro
    depends_on:
      secrets: { condition: service_completed_successfully }
    healthcheck:
      <<: *health
      test: [CMD, sh, -c, 'REDISCLI_AUTH=$$(cat /secrets/redis) redis-cli -p 6379 ping | grep PONG']

  jaeger:
    image: jaegertracing/jaeger:2.20.0
    restart: unless-stopped
    ports: ["127.0.0.1:16686:16686"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:16686"]

  tools:
    <<: *interlock
    restart: unless-stopped
    entrypoint: [interlock, demo, --serve-tools, "0.0.0.0:7430"]
    healthcheck:
      <<: *health
      test: [CMD, curl, -fs, "http://127.0.0.1:7430/healthz"]

  orchestrator:
    <<: *interlock
    restart: unless-stopped
    entrypoint:
      - sh
      - /etc/interlock/with-secrets
      - REDIS_PASSWORD=/secrets/redis
      - ADMIN_TOKEN=/callers/admin
      - SUBAGENT_TOKEN=/secrets/subagents
      - MONITOR_TOKEN=/callers/monitor
    command: [interlock, orchestrator, --listen, "0.0.0.0:7420"]
    environment: *environment
    volumes:
      - ./deploy/compose:/etc/interlock:ro
      - secrets:/secrets:ro
      - callers:/callers:ro
    ports: ["127.0.0.1:7420:7420"]
    stop_grace_period: 20s
    depends_on:
      redis: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, curl, -fs, "http://127.0.0.1:7420/readyz"]

  subagent:
    <<: *interlock
    restart: unless-stopped
    entrypoint: [sh, /etc/interlock/with-secrets, REDIS_PASSWORD=/secrets/redis, INTERLOCK_TOKEN=/secrets/subagents]
    command: [interlock, subagent, --orchestrator, "http://orchestrator:7420", --listen, "0.0.0.0:7421"]
    environment: *environment
    volumes:
      - ./deploy/compose:/etc/interlock:ro
      - secrets:/secrets:ro
    # Time for the writes in flight to finish.
    stop_grace_period: 75s
    depends_on:
      orchestrator: { condition: service_healthy }
      tools: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, curl, -fs, "http://127.0.0.1:7421/readyz"]

  cli:
    <<: *interlock
    profiles: [cli]
    entrypoint: [sh, /etc/interlock/with-secrets, INTERLOCK_TOKEN=/callers/admin, interlock]
    environment:
      INTERLOCK_URL: http://orchestrator:7420
    volumes:
      - ./deploy/compose:/etc/interlock:ro
      - callers:/callers:ro

volumes:
  redis:
  secrets:
  # Apart, so that no tool on a subagent can read a token that approves.
  callers:
