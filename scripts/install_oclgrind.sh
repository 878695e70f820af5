#!/bin/sh
# Installs the simulator behind the race tests where that needs no password.
command -v oclgrind >/dev/null && exit 0
if command -v apt-get >/dev/null; then
    if [ "$(id -u)" = 0 ]; then as_root=""; else as_root="sudo -n"; fi
    $as_root apt-get update -qq && $as_root apt-get install -y -qq oclgrind >/dev/null && exit 0
fi
echo "oclgrind is missing, so the race tests will skip. Debian and Ubuntu: sudo apt install oclgrind" >&2
