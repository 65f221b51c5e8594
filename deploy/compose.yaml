# One node with a volume, reachable from this machine only.
#   docker compose --file deploy/compose.yaml up --detach
#   eval "$(docker compose --file deploy/compose.yaml exec floeberg floeberg env)"
# For a continuous backup, add `--file deploy/compose.backup.yaml`.
name: floeberg

services:
  floeberg:
    image: floeberg:0.1.0
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: ["serve", "--audit-log=-"]
    ports: ["127.0.0.1:8181:8181"]
    volumes: ["data:/var/lib/floeberg"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 50s

volumes:
  # Holds the master key too. `docker compose down --volumes` destroys both.
  data:
