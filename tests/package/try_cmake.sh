# shellcheck shell=bash source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# A CMake project finds the packaged library through pkg-config.
. "${0%/*}/support.sh"

install_only cmake make gcc pkg-config /given/packages/{upmu,libupmu0,libupmu-dev}_*.deb
cp /given/trials/cmake/* /given/examples/*.c .
cmake -B build
cmake --build build
does_the_main_job "$PWD/build/server" upmu
counts_itself "$PWD/build/self_count"
says 'NEEDED.*libupmu' readelf --dynamic build/server
if readelf --dynamic build/self_count | grep libupmu; then fail "the static link is not"; fi
