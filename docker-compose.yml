# docker compose up                      serves on http://127.0.0.1:8000
# docker compose up --scale faceparts=3  does so with three replicas
name: faceparts

x-locked-down: &locked-down
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 30s # longer than a replica's draining and shutdown together
  logging:
    driver: json-file
    options: { max-size: 10m, max-file: "3" }

services:
  faceparts:
    <<: *locked-down
    build: .
    networks: [inside]
    environment:
      FACEPARTS_DRAIN_SECONDS: "3" # for the proxy to see that a replica is stopping
      # These come from your shell, or from a file named .env beside this one.
      FACEPARTS_API_KEYS: ${FACEPARTS_API_KEYS:-}
      FACEPARTS_ALLOWED_ORIGINS: ${FACEPARTS_ALLOWED_ORIGINS:-}
      FACEPARTS_WORKERS: ${FACEPARTS_WORKERS:-}

  proxy:
    <<: *locked-down
    image: haproxy:3.2-alpine
    networks: [inside, outside]
    ports: ["127.0.0.1:${FACEPARTS_PORT:-8000}:8000"]
    volumes: ["./deploy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro,z"]
    depends_on:
      faceparts: { condition: service_healthy }

networks:
  inside: { internal: true } # the replicas can reach nothing but the proxy and each other
  outside: {}
