# shellcheck shell=bash source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# A Meson project takes upmu as a subproject, with no optional library's headers at hand.
. "${0%/*}/support.sh"

install_only git meson gcc libc6-dev
mkdir -p project/subprojects
cd project
cp /given/trials/meson/meson.build /given/examples/*.c .
cp /given/trials/meson/upmu.wrap subprojects
meson setup --libdir=lib build
meson install -C build
ldconfig
strays=$(find /usr/local -type f -path '*upmu*' ! -path '*/include/*' ! -name 'libupmu.[as]*' \
	! -name upmu.pc)
[[ -z $strays ]] || fail "more than the library was installed: $strays"
if readelf --dynamic build/self_count | grep libupmu; then fail "the static link is not"; fi

says '[0-9] +page-faults' meson compile -C build count
cp build/subprojects/upmu/upmu /tmp
cd /
rm -r /root/project
does_the_main_job /usr/local/bin/server /tmp/upmu
counts_itself /usr/local/bin/self_count
