# shellcheck shell=bash
# Sourced: installs the Debian or Ubuntu packages that are missing, and says so.

say() { printf '==> %s\n' "$*" >&2; }

has() { command -v "$1" >/dev/null; }

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif has sudo; then
    sudo "$@"
  else
    return 1
  fi
}

apt_get() {
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq -o Dpkg::Use-Pty=0 -o DPkg::Lock::Timeout=300 "$@" </dev/null >/dev/null
}

apt_install() {
  local package missing=()
  for package; do
    dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  [ ${#missing[@]} = 0 ] && return
  say "Installing with apt: ${missing[*]}"
  # One unreachable source fails the update, although the others may have all that is needed.
  apt_get update || true
  apt_get install --yes --no-install-recommends "${missing[@]}" && return
  say "That failed. As root, run: apt-get update && apt-get install ${missing[*]}"
  return 1
}
