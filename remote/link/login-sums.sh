#!/bin/sh
# Prints each variable's name with a short checksum, which gives no value away. Each job gets the login's in
# .slurmfs/login, so that job-login.sh can tell what has been set since.
slurmfs_sums() {
  LC_ALL=C awk 'BEGIN {
    for (i = 1; i < 256; i++) code[sprintf("%c", i)] = i
    for (name in ENVIRON) {
      value = ENVIRON[name]
      sum = 0
      for (i = length(value); i > 0; i--) sum = (sum * 257 + code[substr(value, i, 1)]) % 1000003
      if (name ~ /^[A-Za-z][A-Za-z0-9_]*$/) print name, sum
    }
  }'
}
