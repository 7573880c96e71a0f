# shellcheck shell=bash
# Sourced by the systems' setup and start scripts.
set -euo pipefail

# need_debian PACKAGE: installs it unless it is there.
need_debian() {
    dpkg -s "$1" >/dev/null 2>&1 || { apt-get update -qq && apt-get install -y -qq "$1"; }
}
