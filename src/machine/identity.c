/* SPDX-License-Identifier: MIT */
#include "machine/identity.h"

#include <stdio.h>
#include <string.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/text.h"
#include "machine/pmus.h"
#include "os/files.h"

static int small_number(const char *text)
{
	uint64_t number;

	return upmu_scan_number(&text, 10, &number) == 0 && number <= INT_MAX ? (int)number : 0;
}

static bool note_cpuinfo_line(char *line, void *context)
{
	static const char *const model_keys[] = {"vendor_id", "cpu family", "model",
	                                         "CPU implementer", "CPU part"};
	struct upmu_identity *identity = context;
	char *colon = strchr(line, ':');

	/* A blank line ends the first CPU. */
	if (!colon)
		return *identity->model != '\0';
	const char *value = colon + 1 + strspn(colon + 1, " \t");
	while (colon > line && strchr(" \t", colon[-1]))
		colon--;
	*colon = '\0';

	if (strcmp(line, "model name") == 0)
		snprintf(identity->name, sizeof identity->name, "%s", value);
	if (strcmp(line, "flags") == 0 && strstr(value, " hypervisor"))
		identity->is_guest = true;
	if (strcmp(line, "vendor_id") == 0)
		snprintf(identity->vendor, sizeof identity->vendor, "%.*s",
		         (int)strcspn(value, " \r"), value);
	if (strcmp(line, "cpu family") == 0)
		identity->family = small_number(value);
	if (strcmp(line, "model") == 0)
		identity->model_number = small_number(value);
	/* It is among the flags, and again under "power management". */
	identity->accumulates_power |= strstr(value, "acc_power") != NULL;
	for (size_t i = 0; i < UPMU_LENGTH(model_keys); i++)
		if (strcmp(line, model_keys[i]) == 0) {
			size_t used = strlen(identity->model);
			snprintf(identity->model + used, sizeof identity->model - used, "%s%s %s",
			         used ? ", " : "", line, value);
		}
	return false;
}

static const char *hypervisor_named_by(const char *signature)
{
	static const char *const known[][2] = {
		{"KVM", "KVM"},         {"Microsoft Hv", "Hyper-V"},
		{"VMware", "VMware"},   {"Xen", "Xen"},
		{"VBox", "VirtualBox"}, {"TCG", "QEMU"},
		{"QEMU", "QEMU"},       {"linux,dummy-virt", "QEMU or KVM"},
	};

	for (size_t i = 0; i < UPMU_LENGTH(known); i++)
		if (upmu_after_name(signature, known[i][0]))
			return known[i][1];
	return "";
}

static const char *find_hypervisor(const char *root, bool is_guest)
{
	static const char *const files[] = {"/sys/class/dmi/id/sys_vendor",
	                                    "/sys/firmware/devicetree/base/compatible"};
	const char *name = "";
	char signature[256] = "";

#if defined(__x86_64__)
	if (is_guest && !*root) {
		unsigned registers[4];

		__cpuid(0x40000000, registers[0], registers[1], registers[2], registers[3]);
		memcpy(signature, &registers[1], 3 * sizeof *registers);
		name = hypervisor_named_by(signature);
	}
#else
	(void)is_guest;
#endif
	for (size_t i = 0; i < UPMU_LENGTH(files) && !*name; i++) {
		upmu_os_read_text(UPMU_PATH("%s%s", root, files[i]), signature, sizeof signature);
		name = hypervisor_named_by(signature);
	}
	return name;
}

void upmu_identify(const char *root, struct upmu_identity *identity)
{
	*identity = (struct upmu_identity){0};
	upmu_os_each_line(UPMU_PATH("%s/proc/cpuinfo", root), note_cpuinfo_line, identity);
	if (!*identity->name)
		memcpy(identity->name, identity->model, sizeof identity->name);
	identity->hypervisor = find_hypervisor(root, identity->is_guest);
	identity->is_guest |= *identity->hypervisor != '\0';
}

struct upmu_refusal upmu_explain_no_pmu(const struct upmu_machine *machine,
                                        struct upmu_arena *arena)
{
	struct upmu_identity identity;

	upmu_identify(machine->root, &identity);
	return (struct upmu_refusal){
		upmu_arena_printf(
			arena,
			"this %s%s has no hardware PMU (no core PMU under %s" UPMU_PMU_FOLDER ")",
			identity.hypervisor,
			*identity.hypervisor ? " guest"
			: identity.is_guest  ? "virtual machine"
					     : "machine",
			machine->root),
		identity.is_guest
			? "turn on PMU pass-through in the hypervisor, or count task-clock instead"
			: "boot a kernel with this CPU's PMU driver (in a virtual machine, turn on "
			  "PMU "
			  "pass-through), or count task-clock instead",
	};
}
