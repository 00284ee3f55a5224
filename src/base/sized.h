/* SPDX-License-Identifier: MIT */
/* Public structs that begin with their size, and so may be older or newer than ours. */
#pragma once

#include <stddef.h>

/* Copies the caller's options, which may be NULL, and zeroes the fields that they lack. */
int upmu_sized_import(void *ours, size_t our_size, const void *theirs);

/* Checks that a result struct is there and has had its size set. */
int upmu_sized_check(const void *theirs);

/* Writes a result of `their_size` bytes, zeroing the fields that we lack. */
void upmu_sized_write(void *theirs, size_t their_size, const void *ours, size_t our_size);

/* Writes element `index` of an array whose first element, already checked, gives the stride. */
static inline void upmu_sized_put(void *array, size_t index, const void *ours, size_t our_size)
{
	size_t stride = *(size_t *)array;

	upmu_sized_write((char *)array + index * stride, stride, ours, our_size);
}

/* Checks, then writes at the size that the struct gives. */
int upmu_sized_export(void *theirs, const void *ours, size_t our_size);
