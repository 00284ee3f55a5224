/* SPDX-License-Identifier: MIT */
/* Energy: RAPL through perf, then powercap, Family 15h's accumulators, and hwmon. */
#include <string.h>

#include "event/portable.h"
#include "machine/power.h"

#define NO_DRAM_NOTE "the packages alone: this source does not measure DRAM"

/* An alternative, and the domains that it has so far. */
struct sum {
	struct upmu_planned_alternative alternative;
	upmu_names sources;
	unsigned domains;
};

static unsigned domains_of(enum upmu_quantity quantity)
{
	switch (quantity) {
	case UPMU_ENERGY_PKG:
		return UPMU_DOMAIN_PACKAGE;
	case UPMU_ENERGY_RAM:
		return UPMU_DOMAIN_DRAM;
	case UPMU_ENERGY_CORES:
		return UPMU_DOMAIN_CORES;
	case UPMU_ENERGY_PSYS:
		return UPMU_DOMAIN_PLATFORM;
	default:
		return UPMU_DOMAIN_PACKAGE | UPMU_DOMAIN_DRAM;
	}
}

static void add_counter(struct upmu_search *search, struct sum *sum,
                        struct upmu_planned_counter counter, unsigned domains, const char *source)
{
	UPMU_PUSH(search->arena, sum->alternative.counters, counter);
	UPMU_PUSH(search->arena, sum->sources, source);
	sum->domains |= domains;
}

static void keep_sum(struct upmu_search *search, struct sum *sum)
{
	if (search->quantity == UPMU_ENERGY && sum->domains == UPMU_DOMAIN_DRAM)
		return;
	if (search->quantity == UPMU_ENERGY && sum->domains == UPMU_DOMAIN_PACKAGE)
		sum->alternative.note =
			upmu_arena_join(search->arena, sum->alternative.note, "; ", NO_DRAM_NOTE);
	upmu_search_keep(search, &sum->alternative, sum->sources);
}

/* Family 15h and RAPL share a PMU's name and an event's code, so the name and unit decide. */
static int encode_named(const struct upmu_search *search, const char *pmu_name, const char *event,
                        const char *wanted_unit, struct upmu_planned_counter *counter)
{
	UPMU_EACH(pmu, search->table->pmus) {
		const char *unit;

		if (pmu->kind != UPMU_PMU_UNCORE || strcmp(pmu->name, pmu_name) != 0)
			continue;
		int result = upmu_search_encode(search, pmu, event, counter, &unit);
		return result == 0 && strcmp(unit, wanted_unit) != 0 ? -ENOENT : result;
	}
	return -ENOENT;
}

static int find_rapl(struct upmu_search *search, unsigned wanted)
{
	static const struct {
		unsigned domain;
		const char *pmu;
		const char *event;
	} events[] = {
		{UPMU_DOMAIN_PACKAGE, "power", "energy-pkg"},
		{UPMU_DOMAIN_DRAM, "power", "energy-ram"},
		{UPMU_DOMAIN_CORES, "power", "energy-cores"},
		{UPMU_DOMAIN_CORES, "power_core", "energy-core"},
		{UPMU_DOMAIN_PLATFORM, "power", "energy-psys"},
	};
	struct sum sum = {upmu_search_begin(search, UPMU_MEASURED, ""), {0}, 0};

	for (size_t i = 0; i < UPMU_LENGTH(events); i++) {
		struct upmu_planned_counter counter;

		if (!(events[i].domain & wanted & ~sum.domains))
			continue;
		int result =
			encode_named(search, events[i].pmu, events[i].event, "Joules", &counter);
		if (result == -ENOENT)
			continue;
		if (result < 0)
			return result;
		/* There is one platform, however many packages report it. */
		if (events[i].domain == UPMU_DOMAIN_PLATFORM && counter.own_cpus.count > 1)
			counter.own_cpus.count = 1;
		add_counter(
			search, &sum, counter, events[i].domain,
			upmu_arena_printf(search->arena, "%s/%s/", counter.pmu, events[i].event));
	}
	keep_sum(search, &sum);
	return 0;
}

int upmu_find_energy(struct upmu_search *search)
{
	return find_rapl(search, domains_of(search->quantity));
}

struct upmu_refusal upmu_explain_no_energy(const struct upmu_search *search)
{
	struct upmu_search whole = *search;

	whole.quantity = UPMU_ENERGY;
	whole.found = (__typeof__(whole.found)){0};
	if (search->quantity != UPMU_ENERGY && upmu_find_energy(&whole) == 0 && whole.found.count)
		return (struct upmu_refusal){
			"this machine measures energy, but not that of this domain",
			"count energy instead; upmu list energy shows the domains that it has"};
	return (struct upmu_refusal){
		upmu_arena_printf(
			search->arena,
			"this %s has no power PMU, no RAPL zone under %s" UPMU_POWERCAP_FOLDER
			", and no hwmon sensor that is known to cover the CPUs",
			search->identity.is_guest ? "virtual machine" : "machine",
			search->machine->root),
		search->identity.is_guest
			? "measure on the host, since hypervisors hide these counters"
			: "load the driver: rapl or intel_rapl_msr on x86, and the board's hwmon "
			  "driver, such as xgene_hwmon or acpi_power_meter, elsewhere",
	};
}
