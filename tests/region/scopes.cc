// SPDX-License-Identifier: MIT
// Markers in C++: in a template, in a lambda, and left by an exception.
#include <upmu/region.h>

template <typename Number> inline Number halve(Number number)
{
	UPMU_REGION_SCOPE(template); UPMU_REGION_SCOPE("same line");
	if (number % 2)
		throw number;
	return number / 2;
}

// Returns how many exceptions it caught.
extern "C" int run_cxx_scopes(int rounds)
{
	int caught = 0;
	auto attempt = [&](int number) {
		UPMU_REGION_BEGIN(lambda);
		try {
			halve(number);
		} catch (int) {
			caught++;
		}
		UPMU_REGION_END(lambda);
	};

	for (int number = 0; number < rounds; number++)
		attempt(number);
	return caught;
}
