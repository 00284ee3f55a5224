// SPDX-License-Identifier: MIT
// Uses the installed library from C++, where the header's linkage and UPMU_INIT differ.
#include <cstdio>
#include <upmu/upmu.h>

int main()
{
	auto options = UPMU_INIT(upmu_options);
	auto value = UPMU_INIT(upmu_value);
	upmu_set *set = nullptr;

	if (upmu_open(&set, "duration_time", &options) < 0 || upmu_start(set) < 0 ||
	    upmu_read(set, &value, 1, 0) < 0) {
		std::fprintf(stderr, "%s\n", upmu_last_error()->text);
		return 1;
	}
	std::printf("%s %s\n", upmu_version(), value.event);
	upmu_close(set);
}
