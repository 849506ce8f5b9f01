# What every verb of ./dev starts with. Verbs run in the top folder of the checkout.
# shellcheck shell=bash
set -euo pipefail
shopt -s nullglob
export LC_ALL=C.UTF-8
PATH=$PATH:/usr/sbin:/sbin

say() {
  echo "dev: $*" >&2
}

die() {
  say "$@"
  exit 1
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    command -v sudo >/dev/null || die "this needs root; install sudo, or run it as root"
    sudo "$@"
  fi
}

need() { # LIST...: installs what the named lists in tools/packages have and the machine lacks
  local wanted missing
  mapfile -t wanted < <(cd tools/packages && grep -hv '^#' "$@" | grep . | sort -u)
  command -v apt-get >/dev/null || {
    say "this system has no apt, so install the packages yourself. Debian calls them: ${wanted[*]}"
    say "docs/install.md has the names that Fedora and RHEL use for a build. Going on as if you had them."
    return 0
  }
  mapfile -t missing < <(
    dpkg-query -W -f '${db:Status-Status} ${Package}\n' "${wanted[@]}" 2>/dev/null | sed -n 's/^installed //p' |
      sort -u | comm -13 - <(printf '%s\n' "${wanted[@]}")
  )
  # Debian 11 lacks this one, and the test that needs it skips.
  ! grep -qs '^11' /etc/debian_version || mapfile -t missing < <(printf '%s\n' "${missing[@]}" | grep -vx -e rust-coreutils -e '')
  ((${#missing[@]})) || return 0
  say "installing with apt-get, with no service started or enabled: ${missing[*]}"
  as_root tools/lib/install "${missing[@]}"
}

configure() { # FOLDER OPTION...
  local said
  [[ ! -f $1/build.ninja ]] || return 0
  said=$(meson setup "$@" 2>&1) || die "$said"
}

compile() { # FOLDER TARGET...: silent unless it fails
  local said
  said=$(flock "$1" ninja -C "$@" 2>&1) || {
    grep -v '^\[[0-9/]*\] ' <<<"$said" >&2
    return 1
  }
}

build_plain() {
  configure build
  compile build slurmfs
}

bootstrap() { # RELEASE FOLDER OPTION...: that Debian, from the mirror that this machine's apt uses
  local suites=([11]=bullseye [12]=bookworm [13]=trixie) mirror security said updates=()
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  # shellcheck disable=SC2016
  security=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian-Security' | sed -n 1p)
  [[ $mirror && $security ]] || die "this needs Debian's mirror and its security updates among apt's sources; run apt-get update"
  # Debian 11's security updates have ended, and mirrors are dropping them.
  (($1 == 11)) || updates=("deb $security ${suites[$1]}-security main")
  said=$(mmdebstrap "${@:3}" "${suites[$1]}" "$2" "$mirror" "${updates[@]}" 2>&1) ||
    die "$(tail -n 20 <<<"$said")"
}
