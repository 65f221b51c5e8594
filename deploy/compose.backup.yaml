# Adds a continuous backup to compose.yaml. See docs/reference/backups.md. Before the first start:
#   openssl rand -hex 32 > deploy/master.key && chown 10001 deploy/master.key
# For a volume that is in use, move its master.key there instead. Keep a copy of the key on another machine.
services:
  floeberg:
    environment:
      FLOEBERG_MASTER_KEY_FILE: /run/secrets/master-key
      FLOEBERG_BACKUP: ${FLOEBERG_BACKUP:?give an s3://bucket/prefix}
      FLOEBERG_BACKUP_RETENTION: ${FLOEBERG_BACKUP_RETENTION:-7d}
      BACKUP_AWS_ACCESS_KEY_ID: ${BACKUP_AWS_ACCESS_KEY_ID:-}
      BACKUP_AWS_SECRET_ACCESS_KEY: ${BACKUP_AWS_SECRET_ACCESS_KEY:-}
      BACKUP_AWS_REGION: ${BACKUP_AWS_REGION:-}
      BACKUP_AWS_ENDPOINT_URL: ${BACKUP_AWS_ENDPOINT_URL:-}
    secrets: [master-key]

secrets:
  master-key:
    file: master.key
