#!/bin/sh
# STAGE IMAGE: prints why the import that this job waited for failed; nothing if it did not.
read -r id <"$1/.slurmfs/import" && grep -qx 'slurmfs: the import failed' "$2.$id.log" || exit 0
echo "the container image could not be imported, so the job never started; check its name, whether the registry \
wants a \`registry-login\`, and whether \`import\` must ask for more memory or time. $2.$id.log ends:"
grep -av '^slurmfs: the import failed$' "$2.$id.log" | tail -n 8 | tail -c 1000
