# shellcheck shell=bash source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# ./dev package installs all that it needs, and what it makes there works.
. "${0%/*}/support.sh"

install_only git
git clone file:///given/upmu.git
upmu/dev package
mv upmu/build-package/*.deb upmu/build-package/*-static-arm64 /tmp
rm -r upmu

apt_install /tmp/{upmu,libupmu0,libupmu-dev}_*.deb
build_example server
does_the_main_job /tmp/server upmu
has_optional_parts
says 'Machine: +AArch64' readelf --file-header /tmp/*-static-arm64
