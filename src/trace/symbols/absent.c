/* SPDX-License-Identifier: MIT */
/* What upmu/symbols.h gives in a build without the headers of libelf and libdw. */
#include <upmu/symbols.h>

#include "base/error.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

static int refuse(void)
{
	return UPMU_FAIL(ENOTSUP, ("cannot read symbols"),
	                 ("this build has no support for libelf and libdw"),
	                 ("install libelf-dev and libdw-dev, and build upmu again"));
}

int upmu_symbols_open(struct upmu_symbols **symbols, const char *path,
                      const struct upmu_symbols_options *options)
{
	if (symbols)
		*symbols = NULL;
	return refuse();
}

void upmu_symbols_close(struct upmu_symbols *symbols)
{
}

int upmu_symbols_info(const struct upmu_symbols *symbols, struct upmu_symbols_info *info)
{
	return refuse();
}

int upmu_symbols_function(const struct upmu_symbols *symbols, size_t index,
                          struct upmu_function *function)
{
	return refuse();
}

int upmu_symbols_find(const struct upmu_symbols *symbols, const char *name, size_t rank,
                      struct upmu_function *function)
{
	return refuse();
}

int upmu_symbols_from(const struct upmu_symbols *symbols, uint64_t address,
                      struct upmu_function *function)
{
	return refuse();
}

int upmu_symbols_address(const struct upmu_symbols *symbols, uint64_t offset, uint64_t *address)
{
	return refuse();
}

int upmu_symbols_read(const struct upmu_symbols *symbols, uint64_t address, void *bytes,
                      size_t count)
{
	return refuse();
}

int upmu_symbols_lines(struct upmu_symbols *symbols, upmu_source_callback *callback, void *context)
{
	return refuse();
}

/* NOLINTEND(misc-unused-parameters) */
