# Two replicas on one PostgreSQL. docs/reference/operating.md says how to start it.
x-replica: &replica
  build: .
  init: true
  restart: unless-stopped
  # Longer than a solve's default time limit, so that accepted work is finished.
  stop_grace_period: 150s
  environment:
    NEXTARM_DATABASE_URL: postgresql://nextarm@postgres/nextarm
    # Apart from the URL, so that it needs no escaping.
    PGPASSWORD: ${POSTGRES_PASSWORD:?set a database password}
    NEXTARM_ADMIN_KEY: ${NEXTARM_ADMIN_KEY:?set an admin key}
    NEXTARM_CLIENT_KEY: ${NEXTARM_CLIENT_KEY:-}
  depends_on:
    postgres:
      condition: service_healthy

services:
  postgres:
    image: postgres:15-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: nextarm
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set a database password}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, nextarm]
      interval: 2s
      retries: 30

  replica-1:
    <<: *replica
    ports:
      - 127.0.0.1:8000:8000

  replica-2:
    <<: *replica
    ports:
      - 127.0.0.1:8001:8000

volumes:
  database:
