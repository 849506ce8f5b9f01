#!/bin/sh
# STAGE IMAGE ENVIRONMENT: prints why the import or the build that this job waited for failed; nothing if it did not.
if [ -n "$3" ]; then
  read -r id <"$1/.slurmfs/build" && [ ! -s "$3/seal" ] && [ -e "$3/build.$id.log" ] &&
    ! grep -qs '^start ' "$1/.slurmfs/marks" && grep -qa '^slurmfs: the build failed$' "$3/build.$id.log" || exit 0
  echo "the environment could not be built, so the job never started. $3/build.$id.log ends:"
  grep -av '^slurmfs: the build failed$' "$3/build.$id.log" | tail -n 20 | tail -c 3000
  ! grep -qaiE 'connect|resol[uv]|network' "$3/build.$id.log" ||
    echo "If compute nodes have no network, add \`on: login\` under \`environment\`."
  exit 0
fi
read -r id <"$1/.slurmfs/import" && grep -qx 'slurmfs: the import failed' "$2.$id.log" || exit 0
echo "the container image could not be imported, so the job never started; check its name, whether the registry \
wants a \`registry-login\`, and whether \`import\` must ask for more memory or time. $2.$id.log ends:"
grep -av '^slurmfs: the import failed$' "$2.$id.log" | tail -n 8 | tail -c 1000
