# shellcheck shell=bash source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# The README's commands from a fresh clone, as root where there is no sudo.
. "${0%/*}/support.sh"

install_only git
git clone file:///given/upmu.git
cd upmu
says '1,?000 +app:requests' ./dev run
meson install -C build
ldconfig
cd /
rm -r /root/upmu

build_example server
does_the_main_job /tmp/server upmu
has_optional_parts
