services:
  predilect:
    build: .
    ports:
      - 127.0.0.1:8000:8000
    env_file:
      - path: .env
        required: false
    environment:
      PREDILECT_DATABASE_URL: postgresql://predilect:${POSTGRES_PASSWORD:-predilect}@postgres/predilect
      # Only this machine and neighbouring containers can reach the port.
      PREDILECT_ALLOW_KEYLESS: "true"
      PREDILECT_ALLOWED_HOSTS: predilect,${PREDILECT_ALLOWED_HOSTS:-}
    volumes:
      - data:/data
    depends_on:
      postgres:
        condition: service_healthy
    init: true
    stop_grace_period: 30s
    restart: unless-stopped

  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: predilect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-predilect}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready -h 127.0.0.1 -U predilect
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  data:
  postgres:
