#!/bin/sh
# Runs dgst, enc and req of the given openssl, and compares what they print with known output.
# A crash must stay a crash, so no command is in a pipe.
set -eu
openssl=$1
export OPENSSL_CONF=/dev/null
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

seq 1000 >"$scratch/text"
# An Ed25519 key whose seed is 32 digits. Its signatures are the same each time.
printf '\060\056\002\001\000\060\005\006\003\053\145\160\004\042\004\040%s' \
  01234567890123456789012345678901 >"$scratch/key"
printf '[req]\ndistinguished_name = name\n[name]\n' >"$scratch/req.cnf"
{
  "$openssl" dgst -sha256 -r <"$scratch/text"
  "$openssl" enc -aes-128-cbc -a -K 000102030405060708090a0b0c0d0e0f \
    -iv 0f0e0d0c0b0a09080706050403020100 -in "$scratch/text"
  "$openssl" req -new -config "$scratch/req.cnf" -keyform DER -key "$scratch/key" -subj /CN=test
} >"$scratch/printed"
test "$(cksum <"$scratch/printed")" = '1266099278 5632'
