#!/bin/sh
# make-certificate.sh NAME IP:192.0.2.10,DNS:berth.example.com
# Writes NAME/cert.pem, NAME/key.pem and NAME/ca.pem, good for a year. The first run makes the authority,
# ca.pem and ca.key, in the current folder. Needs OpenSSL 3.
set -eu
name=${1:?give the name of a machine} addresses=${2:?give its addresses, such as IP:192.0.2.10,DNS:berth.example.com}
umask 077
issue() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc "$@"; }

[ -e ca.key ] || issue -days 3650 -subj '/CN=Berth authority' -keyout ca.key -out ca.pem
mkdir -p "$name"
issue -days 365 -subj "/CN=$name" -CA ca.pem -CAkey ca.key -keyout "$name/key.pem" -out "$name/cert.pem" \
  -addext basicConstraints=critical,CA:FALSE -addext "subjectAltName=$addresses"
cp ca.pem "$name/"
chmod 644 ca.pem "$name/ca.pem" "$name/cert.pem"
