/* SPDX-License-Identifier: MIT */
#include "pmu/driver.h"

const struct upmu_driver *upmu_driver(enum upmu_driver_id id)
{
	static const struct upmu_driver *const drivers[] = {
		[UPMU_DRIVER_PERF] = &upmu_perf_driver,
		[UPMU_DRIVER_SWITCH_RECORDS] = &upmu_switch_records_driver,
		[UPMU_DRIVER_SWITCH_FILES] = &upmu_switch_files_driver,
		[UPMU_DRIVER_TIMES] = &upmu_times_driver,
		[UPMU_DRIVER_APP_PROCESS] = &upmu_app_process_driver,
		[UPMU_DRIVER_APP_THREAD] = &upmu_app_thread_driver,
		[UPMU_DRIVER_APP_HANDLER] = &upmu_app_handler_driver,
		[UPMU_DRIVER_ENERGY_FILE] = &upmu_meter_driver,
		[UPMU_DRIVER_POWER_FILE] = &upmu_meter_driver,
		[UPMU_DRIVER_AMD_POWER_MSR] = &upmu_amd_power_msr_driver,
		[UPMU_DRIVER_AMD_POWER_EVENT] = &upmu_amd_power_event_driver,
		[UPMU_DRIVER_RESCTRL_TASKS] = &upmu_resctrl_tasks_driver,
		[UPMU_DRIVER_RESCTRL_DOMAIN] = &upmu_resctrl_domain_driver,
	};

	return drivers[id];
}
