/* SPDX-License-Identifier: MIT */
#include "cli/serve/collector.h"

struct upmu_value *resize_values(struct upmu_value *values, size_t count)
{
	values = cli_resize(values, count, sizeof *values);
	*values = (struct upmu_value)UPMU_INIT(upmu_value);
	return values;
}

int read_parts(struct upmu_set *set, struct parts *parts, unsigned flags)
{
	for (;;) {
		int count = upmu_read_parts(set, parts->values, parts->capacity, flags);

		if (count < 0 || (size_t)count <= parts->capacity)
			return count;
		parts->capacity = 2 * (size_t)count;
		parts->values = resize_values(parts->values, parts->capacity);
	}
}
