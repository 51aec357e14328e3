#!/usr/bin/env bash
# Installs what is missing of each part named: package, dev_tools, sandbox, test_servers.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/apt.sh

fail() {
  say "$*"
  exit 1
}

is_new_enough() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }

find_python() {
  local python
  for python in ${PYTHON:-python3 python3.13 python3.12 python3.11}; do
    is_new_enough "$python" && echo "$python" && return
  done
  python=${PYTHON:-python3}
  fail "Hushfix needs Python 3.11 or newer, and $python is $("$python" --version 2>/dev/null || echo missing)." \
    "Install a newer one, and name it: make install PYTHON=/path/to/python3.12"
}

make_venv() {
  [ -x .venv/bin/pip ] && is_new_enough .venv/bin/python && return
  local python
  python=$(find_python)
  if ! "$python" -c 'import ensurepip' 2>/dev/null; then
    has apt-get || fail "$python cannot make a virtual environment. Install its venv and ensurepip modules."
    apt_install "$("$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')"
  fi
  say "Making .venv with $("$python" --version)"
  "$python" -m venv --clear .venv
}

pip_install() {
  local stamp=.venv/installed-$1 requirement=$2 description=$3 wanted
  make_venv
  wanted="$(pwd -P) $(cat pyproject.toml constraints.txt | cksum)"
  [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && return
  say "Installing $description in .venv, at the versions in constraints.txt"
  .venv/bin/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable "$requirement"
  echo "$wanted" | tee "$stamp" >.venv/installed-package
}

install_package() { pip_install package . "Hushfix"; }

install_dev_tools() { pip_install dev-tools '.[dev]' "Hushfix and its development tools"; }

# A failure here stops nothing: Docker may do instead, and Hushfix itself says so if no sandbox works.
install_sandbox() {
  if [ "$(uname)" = Darwin ]; then
    has docker || has podman || say "On macOS the sandboxes need Docker. Install Docker Desktop, and start it."
  elif ! has apt-get; then
    has bwrap || has docker || has podman || say "The sandboxes need bubblewrap, Docker or Podman. Install one."
  # A sandbox sees only /usr, so it needs the system's Python even where another one runs Hushfix.
  elif apt_install bubblewrap ca-certificates git python3 python3-venv; then
    allow_bubblewrap || say "AppArmor still blocks bubblewrap. See docs/sandboxes.md, or use Docker."
  else
    say "Going on without that. Docker or Podman can provide the sandboxes instead."
  fi
}

allow_bubblewrap() {
  local profile=bwrap-userns-restrict
  [ "$(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null)" = 1 ] || return 0
  bwrap --unshare-all --ro-bind / / true 2>/dev/null && return
  [ ! -e /etc/apparmor.d/$profile ] || return 1
  say "AppArmor blocks bubblewrap. Changing a system setting: adding the profile /etc/apparmor.d/$profile."
  say "To undo that: sudo apparmor_parser -R /etc/apparmor.d/$profile && sudo rm /etc/apparmor.d/$profile"
  apt_install apparmor apparmor-profiles &&
    as_root install -m 644 /usr/share/apparmor/extra-profiles/$profile /etc/apparmor.d/ &&
    as_root apparmor_parser -r /etc/apparmor.d/$profile
}

install_test_servers() {
  if ! has apt-get; then
    say "There is no apt here. Tests that need bubblewrap, PostgreSQL, Node or Podman are skipped where it is missing."
    return
  fi
  # A sandbox sees only /usr, so a Node elsewhere on the PATH does not do.
  [ -x /usr/bin/node ] || [ -x /usr/local/bin/node ] || apt_install nodejs || say "Going on without Node."
  if [ "$(id -u)" = 0 ]; then
    apt_install openssh-client openssl postgresql procps podman runc debootstrap debian-archive-keyring
  else
    say "The tests on Podman need root, and will be skipped."
    apt_install openssh-client openssl postgresql procps || say "Going on without that."
  fi
}

for part; do
  "install_$part"
done
