# shellcheck shell=sh source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# lab: modules cpus=1 icount timeout=900
# `upmu trace record` beside `perf record`, in the lab, on the stand-in for cs_etm. The guest's clock
# advances a nanosecond an instruction, so CPU time is the recorder's instructions, the kernel's too.
set -eu
. "${0%/*}/../tests/guest/support/tap.sh"
. "${0%/*}/../tests/guest/support/modules.sh"
. "${0%/*}/../tests/guest/support/record.sh"

SHORT=80
LONG=400

# cost BURSTS RECORDER...: sets its own milliseconds of CPU, its peak KiB, and the MiB that it saved.
cost() {
	bursts=$1
	shift
	rm -f perf.data
	# On the one CPU the program must give way, or it would outrun either recorder.
	# shellcheck disable=SC2016 # the inner shell expands these
	"$UPMU" stat -x, -o counts --no-inherit -e task-clock -- "$@" -- sh -c \
		'renice -n 19 -p $$; "$@" >truth; grep VmHWM /proc/$PPID/status >peak' sh \
		"$TRACED" -n "$bursts" -r 400 2>said
	# Only a whole recording counts.
	"$UPMU" trace decode --format summary perf.data >totals
	assert_matches totals "^instructions +$(true_count instructions)$"
	ms=$(count_in counts task-clock)
	kib=$(awk '{ print $2 }' peak)
	mib=$(awk '$1 == "buffer-bytes" { print $2 / 1048576 }' totals)
}

# row WHAT UNIT OURS PEER THEIRS MOST: the numbers are in awk's arithmetic.
row() {
	awk "BEGIN { ratio = ($3) / ($5)
		printf \"# %-44s %9.2f %-3s  %-26s %9.2f %-3s  %7.2f times, at most %-4g  %s\n\",
			\"$1\", $3, \"$2\", \"$4\", $5, \"$2\", ratio, $6, ratio <= $6 ? \"met\" : \"MISSED\" }"
}

load standin_etm interrupts=1
perf --version >/dev/null
for bursts in $SHORT $LONG; do
	short_ms=${ms-} short_mib=${mib-}
	cost "$bursts" perf record -e cs_etm//u --no-bpf-event --no-buildid -m ,1M
done
perf_ms=$ms perf_slope="($ms - $short_ms) / ($mib - $short_mib)"
for bursts in $SHORT $LONG; do
	short_ms=$ms short_mib=$mib short_kib=$kib
	cost "$bursts" "$UPMU" trace record --buffer-size 1M
done

echo 1..1
echo ok 1 - both recorders saved every instruction
row "trace record, CPU for ${mib%.*} MiB" ms "$ms" "perf record" "$perf_ms" 1
row "trace record, CPU for each further MiB" us "1000 * ($ms - $short_ms) / ($mib - $short_mib)" \
	"perf record" "1000 * $perf_slope" 1
row "trace record, peak memory for ${mib%.*} MiB" KiB "$kib" "for ${short_mib%.*} MiB" "$short_kib" 1.05
