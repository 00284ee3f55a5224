# shellcheck shell=bash source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# Debian's packages: alone, then with what they recommend, and at last purged.
. "${0%/*}/support.sh"

cd /given/packages
install_only ./upmu_*.deb
says '^[0-9]+,,page-faults' upmu stat -x, -e page-faults -- true
upmu stat -j -o /tmp/run.jsonl -- true
refuses libjansson.so.4 libjansson4 upmu report /tmp/run.jsonl -o /tmp/run.html
apt-get -qq purge upmu

# First, so that a unit which enabled itself would show.
install_only systemd man-db gcc pkg-config
apt_install ./upmu_*.deb ./libupmu0_*.deb ./libupmu-dev_*.deb
build_example server
build_example self_count
does_the_main_job /tmp/server upmu
counts_itself /tmp/self_count
has_optional_parts
man --where upmu upmu-events libupmu

for unit in upmu-serve.service upmu-sched@batch.service; do
	# Most faults are only warnings.
	faults=$(systemd-analyze verify "$unit" 2>&1) || fail "$faults"
	[[ -z $faults ]] || fail "$faults"
	[[ $(systemctl is-enabled "$unit") == disabled ]] || fail "$unit is not left disabled"
done

install_only "linux-headers-$(dpkg --print-architecture)" ./upmu-dkms_*.deb
says '^upmu/.*: installed' dkms status
says '^alias: +pci:v0000177Dd0000A022' modinfo /lib/modules/*/updates/dkms/thunderx_lmc_pmu.ko*

apt-get -qq purge upmu libupmu0 libupmu-dev upmu-dkms
# man keeps the pages that were read.
left=$(find / -xdev \( -path /tmp -o -path /var/log -o -path /var/cache/man \) -prune -o \
	\( -name '*upmu*' -o -name 'pci_pmu*' -o -name 'thunderx_lmc*' \) -print)
[[ -z $left ]] || fail "the purge left: $left"
