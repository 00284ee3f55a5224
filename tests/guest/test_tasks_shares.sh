# shellcheck shell=sh source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# Sharing out stand-in memory controllers and RAPL, which run at 7.5 GB/s and 58 W.
# lab: cpus=4 icount modules timeout=400
. "${0%/*}/support/tap.sh"
. "${0%/*}/support/modules.sh"
. "${0%/*}/support/top.sh"

load_stand_ins() {
	start_afresh
	load standin_rapl pkg=50000000 ram=8000000
	load standin_imc read0=4000000000 write0=1000000000 read1=2000000000 write1=500000000
}

# The emulated PMU has no cache events, so page faults stand in for misses.
shares_add_up_to_the_totals() {
	load_stand_ins
	while :; do sleep 0.2; done &
	for method in bpf samples; do
		"$UPMU" top -j -n 1 -I 2000 --method $method --weight page-faults \
			-e mem-bytes,energy,page-faults >rows
		seconds=$(sum_in rows '"idle".*"energy"' duration)
		traffic=$(sum_in rows '"mem-bytes".*"estimate"')
		assert_near "$traffic" "7.5e9 * $seconds"
		assert_near "$(sum_in rows '"energy".*"estimate".*by cycles')" "58 * $seconds"
		assert_that "$(sum_in rows '"idle".*"energy"') > 0"
		assert_near "$(sum_in rows "\"pid\" : $!,.*\"mem-bytes\"") / $traffic" \
			"$(sum_in rows "\"pid\" : $!,.*\"event\" : \"page-faults\"") / $(sum_in rows '"event" : "page-faults"')"
		assert_that "$(sum_in rows "\"pid\" : $!,.*\"mem-bytes\"") > 0"
	done
	kill $!
}

without_misses_the_traffic_is_nobodys() {
	load_stand_ins
	"$UPMU" top -j -n 1 -I 2000 -e mem-bytes >rows 2>said
	assert_near "$(sum_in rows '"unattributed".*"measured"')" \
		"7.5e9 * $(sum_in rows '"unattributed"' duration)"
	assert_matches rows '"kind" : "task".*"value" : null'
	assert_matches said 'shared out by llc-misses'
}

the_header_has_the_bandwidth_and_the_power() {
	load_stand_ins
	"$UPMU" top -n 1 -I 5000 --method samples --weight page-faults >screen
	assert_matches screen '^Bandwidth +7\.(49|50|51) GB/s'
	assert_matches screen '^Power +58 W'
	assert_matches screen 'MEM B/s +IPC +WATTS'
}

run_tests shares_add_up_to_the_totals without_misses_the_traffic_is_nobodys \
	the_header_has_the_bandwidth_and_the_power
