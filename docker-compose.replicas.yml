# Two replicas behind nginx, and a worker that trains:
#   docker compose -f docker-compose.yml -f docker-compose.replicas.yml up
services:
  predilect:
    ports: !reset []
    deploy:
      replicas: 2

  worker:
    extends:
      file: docker-compose.yml
      service: predilect
    command: [predilect, worker]
    ports: !reset []
    healthcheck:
      disable: true

  proxy:
    image: nginx:stable-alpine
    ports:
      - 127.0.0.1:8000:8000
    configs:
      - source: proxy
        target: /etc/nginx/conf.d/default.conf
    depends_on:
      predilect:
        condition: service_healthy
    restart: unless-stopped

configs:
  proxy:
    content: |
      server {
        listen 8000;
        # Both logs would hold users' ids.
        access_log off;
        error_log stderr crit;
        client_max_body_size 0;
        proxy_request_buffering off;
        proxy_read_timeout 1h;
        proxy_http_version 1.1;
        proxy_set_header Host $$http_host;
        # Through a variable, the name is looked up again as replicas come and go.
        resolver 127.0.0.11 valid=5s;
        set $$replicas predilect:8000;
        location / { proxy_pass http://$$replicas; }
      }
