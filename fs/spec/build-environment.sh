# build.sh FOLDER: builds a Python environment in FOLDER/env, from the files in environment/ of the current folder's
# .slurmfs. It follows `kind`, `file`, `load_modules` and `build_own`. An environment cannot be moved, so it is built in
# its place, and counts once FOLDER/seal names the kind of CPU that it is for.
# shellcheck shell=bash disable=SC2154
folder=$1
export SLURMFS_ENV=$folder/env
[[ ! -s $folder/seal ]] || exit 0

give_up() {
  rm -rf -- "$SLURMFS_ENV"
  echo 'slurmfs: the build failed'
  # The jobs that wait for this one would otherwise stay pending for ever.
  [[ -z ${SLURM_JOB_ID-} ]] ||
    squeue -ah -u "$(id -un)" -t PENDING -o '%F %E' | grep -E "[ ,]afterok:$SLURM_JOB_ID\b" | cut -d' ' -f1 | xargs -r scancel
  exit 1
}

need() { # PROGRAM...: sets `tool` to the first that the site has
  for tool; do
    ! command -v "$tool" >/dev/null || return 0
  done
  echo "slurmfs: none of these is on the PATH: $*; name the module that provides one under \`modules\`, or write \`build\`"
  return 1
}

build_uv() {
  need uv
  UV_PROJECT_ENVIRONMENT=$SLURMFS_ENV uv sync --frozen --no-install-workspace
}

# uv does not read pip's configuration, in which a site names its mirror. So it serves only if it has its own.
build_pip() {
  if command -v uv >/dev/null && [[ -e .python-version || ${UV_INDEX_URL-}${UV_DEFAULT_INDEX-} ]]; then
    uv venv "$SLURMFS_ENV"
    uv pip install --python "$SLURMFS_ENV/bin/python" -r "$1"
  else
    need python3
    python3 -m venv "$SLURMFS_ENV"
    "$SLURMFS_ENV/bin/python" -m pip install --disable-pip-version-check -r "$1"
  fi
}

build_conda() {
  need micromamba mamba conda
  if [[ $tool == micromamba ]]; then
    micromamba create --yes --prefix "$SLURMFS_ENV" --file "$1"
  else
    CONDA_ALWAYS_YES=true "$tool" env create --prefix "$SLURMFS_ENV" --file "$1"
  fi
}

trap give_up EXIT
trap 'exit 1' HUP INT TERM ALRM
rm -rf -- "$SLURMFS_ENV"
load_modules
set -eo pipefail
cd -- ".slurmfs/environment/$(dirname -- "$file")"
"build_$kind" "${file##*/}"
if [[ ! -d $SLURMFS_ENV/bin ]]; then
  echo "slurmfs: the lines of \`build\` made no environment in \$SLURMFS_ENV"
  exit 1
fi
uname -m >"$folder/sealing" && mv -- "$folder/sealing" "$folder/seal"
trap - EXIT
echo 'slurmfs: the environment is ready'
