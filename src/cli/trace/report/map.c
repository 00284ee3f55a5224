/* SPDX-License-Identifier: MIT */
#include "cli/trace/report/map.h"

#include <stdlib.h>
#include <string.h>

struct map_slot {
	struct map_key key;
	void *value; /* NULL if the slot is free */
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 32;
}

uint64_t map_hash_text(const char *text)
{
	uint64_t hash = 1;

	for (; *text; text++)
		hash = mix(hash, (unsigned char)*text);
	return hash;
}

static struct map_slot *slot_for(const struct map *map, const struct map_key *key)
{
	for (uint64_t at = mix(mix(mix(0, key->words[0]), key->words[1]), key->words[2]);; at++) {
		struct map_slot *slot = &map->slots[at & (map->slot_count - 1)];

		if (!slot->value || !memcmp(&slot->key, key, sizeof *key))
			return slot;
	}
}

void *map_find(const struct map *map, struct map_key key)
{
	return map->slots ? slot_for(map, &key)->value : NULL;
}

static void enlarge(struct map *map)
{
	struct map_slot *old = map->slots;
	size_t old_count = map->slot_count;

	map->slot_count = old_count ? 2 * old_count : 4;
	map->slots = cli_zeroed(map->slot_count, sizeof *map->slots);
	for (size_t i = 0; i < old_count; i++)
		if (old[i].value)
			*slot_for(map, &old[i].key) = old[i];
	free(old);
}

void *map_add(struct map *map, struct map_key key, size_t bytes)
{
	void *value = cli_zeroed(1, bytes);

	if (2 * map->count >= map->slot_count)
		enlarge(map);
	*slot_for(map, &key) = (struct map_slot){key, value};
	map->values = cli_grow(map->values, map->count, sizeof *map->values);
	map->values[map->count++] = value;
	return value;
}

void *map_get(struct map *map, struct map_key key, size_t bytes)
{
	void *value = map_find(map, key);

	return value ? value : map_add(map, key, bytes);
}

static int compare_values(const void *first, const void *second, void *compare)
{
	return (*(int (**)(const void *, const void *))compare)(*(void *const *)first,
	                                                        *(void *const *)second);
}

void map_sort(struct map *map, int (*compare)(const void *, const void *))
{
	if (map->count)
		qsort_r(map->values, map->count, sizeof *map->values, compare_values, &compare);
}

void map_free(struct map *map)
{
	for (size_t i = 0; i < map->count; i++)
		free(map->values[i]);
	free(map->values);
	free(map->slots);
	*map = (struct map){0};
}
