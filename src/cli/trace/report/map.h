/* SPDX-License-Identifier: MIT */
/* A hash table from three words to a value that never moves. */
#pragma once

#include "cli/cli.h"

struct map_key {
	uint64_t words[3];
};

#define MAP_KEY(a, b, c) ((struct map_key){{(uint64_t)(a), (uint64_t)(b), (uint64_t)(c)}})

/* Starts zeroed. */
struct map {
	void **values; /* in the order of their adding */
	size_t count;
	struct map_slot *slots;
	size_t slot_count;
};

/* NULL if it is not there. */
void *map_find(const struct map *map, struct map_key key);
/* Adds a zeroed value under a key that is not yet there. */
void *map_add(struct map *map, struct map_key key, size_t bytes);
/* Finds, or else adds. */
void *map_get(struct map *map, struct map_key key, size_t bytes);
void map_sort(struct map *map, int (*compare)(const void *, const void *));
void map_free(struct map *map);

/* For a key. Two texts with one hash are too unlikely to matter. */
uint64_t map_hash_text(const char *text);
