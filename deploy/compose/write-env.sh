#!/bin/sh
# Writes the .env that docker-compose.yml needs, with fresh secrets. It never replaces one that exists.
set -euC
umask 077
for name in POSTGRES_PASSWORD BERTH_GCS_DATABASE_PASSWORD BERTH_AUTOSCALER_DATABASE_PASSWORD \
  BERTH_NATS_PASSWORD BERTH_SERVICE_TOKEN BERTH_ADMIN_TOKEN; do
  echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
done >"${1:-.env}"
