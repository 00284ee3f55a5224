// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Stands in for CoreSight's cs_etm PMU, with ETMv4.0 on CPUs 0 and 1 and ETE on
 * the rest. QEMU traces nothing, so a program writes the packets of the path
 * that it has just run to /dev/standin_etm. If its CPU's tracer is on, they go
 * to the AUX area as a burst: a sync, the context, the path, and a timestamp.
 * Timestamps number the bursts, traced or not, so a test can see each loss.
 *
 * Reading the device gives the reader's tracer's configuration and filters.
 */
#include <linux/miscdevice.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/version.h>

#include "standin.h"

#define MOST_FILTERS 8
#define MOST_PATH_BYTES 65536
#define WRAPPING_BYTES 64
#define FRAME_BYTES 16
#define FRAME_DATA 14
#define TICKS_A_BURST 1000000

#define BRANCH_BROADCAST BIT(8)
#define CONTEXT_ID BIT(14)
#define CONTEXT_ID_2 BIT(15)
#define TIMESTAMP BIT(28)
#define ETR_ID 0x5a17e7a0
#define ETF_ID 0x5a17e7f0 /* CPUs 0 and 1 alone reach this sink */
#define AUTOFDO_ID 0xa0fd0a0f
#define AUTOFDO_PRESETS 9

static unsigned int no_tracer;
module_param(no_tracer, uint, 0444);
MODULE_PARM_DESC(no_tracer, "a mask of the CPUs that have none");
static bool no_sink;
module_param(no_sink, bool, 0444);
static bool busy;
module_param(busy, bool, 0644);
MODULE_PARM_DESC(busy, "someone else holds the sink");
static bool interrupts;
module_param(interrupts, bool, 0644);
MODULE_PARM_DESC(interrupts, "hand trace over at the watermark, as TRBE does");
static bool raw;
module_param(raw, bool, 0644);
MODULE_PARM_DESC(raw, "write no frames, as TRBE does");
static bool dynamic_ids;
module_param(dynamic_ids, bool, 0644);
MODULE_PARM_DESC(dynamic_ids, "hand out trace IDs, as Linux 6.3 does");

struct sink {
	void **pages;
	size_t bytes;
	u32 id;
	bool overwrite;
	cpumask_t announced;
};

struct filters {
	int count;
	enum perf_addr_filter_action_t actions[MOST_FILTERS];
	struct perf_addr_filter_range ranges[MOST_FILTERS];
};

/* Touched only by its own CPU, with interrupts off. */
struct tracer {
	struct perf_output_handle handle;
	struct perf_event *event; /* NULL while it is off */
	struct sink *sink;
	size_t written;
	bool full;
};

static DEFINE_PER_CPU(struct tracer, tracers);
static DEFINE_PER_CPU(struct kobject *, folders);
static atomic64_t bursts;

static bool is_ete(int cpu)
{
	return cpu >= 2;
}

static bool can_trace(int cpu, u32 sink_id)
{
	return !(no_tracer & BIT(cpu)) && !no_sink &&
	       (!sink_id || sink_id == ETR_ID ||
		(sink_id == ETF_ID && !is_ete(cpu)));
}

static u8 trace_id(int cpu)
{
	/* Each is the ID that a reader would guess for another CPU. */
	return 0x10 + 2 * (dynamic_ids ? cpu ^ 1 : cpu);
}

static void etm_destroy(struct perf_event *event)
{
	kfree(event->hw.addr_filters);
}

static int etm_event_init(struct perf_event *event)
{
	if (event->attr.type != event->pmu->type)
		return -ENOENT;

	event->hw.addr_filters = kzalloc(sizeof(struct filters), GFP_KERNEL);
	if (!event->hw.addr_filters)
		return -ENOMEM;
	if (event->parent)
		memcpy(event->hw.addr_filters, event->parent->hw.addr_filters,
		       sizeof(struct filters));
	event->destroy = etm_destroy;

	return 0;
}

static void *etm_setup_aux(struct perf_event *event, void **pages, int count,
			   bool overwrite)
{
	u32 sink_id = lower_32_bits(event->attr.config2);
	u32 config_id = upper_32_bits(event->attr.config2);
	bool reached = false;
	struct sink *sink;
	int cpu;

	for_each_present_cpu(cpu) reached |=
		(event->cpu < 0 || event->cpu == cpu) &&
		can_trace(cpu, sink_id);
	if (!reached || (config_id && config_id != AUTOFDO_ID))
		return NULL;

	sink = kzalloc(sizeof(*sink), GFP_KERNEL);
	if (sink)
		*sink = (struct sink){ pages, count * PAGE_SIZE, sink_id,
				       overwrite };

	return sink;
}

static void etm_free_aux(void *sink)
{
	kfree(sink);
}

static int etm_validate_filters(struct list_head *list)
{
	struct perf_addr_filter *filter;
	int ranges = 0, points = 0;

	list_for_each_entry(filter, list, entry) {
		if (filter->size &&
		    filter->action != PERF_ADDR_FILTER_ACTION_FILTER)
			return -EOPNOTSUPP;
		ranges += !!filter->size;
		points += !filter->size;
	}

	if (ranges + points > MOST_FILTERS || (ranges && points))
		return -EOPNOTSUPP;

	return 0;
}

static void etm_sync_filters(struct perf_event *event)
{
	struct filters *filters = event->hw.addr_filters;
	struct perf_addr_filter *filter;
	int i = 0;

	list_for_each_entry(filter, &perf_event_addr_filters(event)->list,
			    entry) {
		filters->actions[i] = filter->action;
		filters->ranges[i] = event->addr_filter_ranges[i];
		i++;
	}
	filters->count = i;
}

static bool refuses_to_start(struct perf_event *event, int cpu)
{
	u64 config = event->attr.config;

	return busy || (config & CONTEXT_ID_2) ||
	       ((config & BRANCH_BROADCAST) && !is_ete(cpu)) ||
	       (config & 0xf) > AUTOFDO_PRESETS;
}

static void announce(struct perf_event *event, struct sink *sink, int cpu)
{
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 3, 0)
	if (dynamic_ids && !cpumask_test_and_set_cpu(cpu, &sink->announced))
		perf_report_aux_output_id(
			event, BIT_ULL(56) | (u64)ETR_ID << 8 | trace_id(cpu));
#endif
}

static void etm_start(struct perf_event *event, int flags)
{
	struct tracer *tracer = this_cpu_ptr(&tracers);
	int cpu = smp_processor_id();
	struct sink *sink;

	event->hw.state = PERF_HES_STOPPED;
	if ((no_tracer & BIT(cpu)) || tracer->event)
		return;
	sink = perf_aux_output_begin(&tracer->handle, event);
	if (!sink)
		return;

	if (can_trace(cpu, sink->id)) {
		if (refuses_to_start(event, cpu)) {
			perf_aux_output_flag(&tracer->handle,
					     PERF_AUX_FLAG_TRUNCATED);
			perf_aux_output_end(&tracer->handle, 0);
			return;
		}
		perf_event_addr_filters_sync(event);
		announce(event, sink, cpu);
	}
	tracer->event = event;
	tracer->sink = sink;
	tracer->written = 0;
	tracer->full = false;
	event->hw.state = 0;
}

static void etm_stop(struct perf_event *event, int flags)
{
	struct tracer *tracer = this_cpu_ptr(&tracers);
	struct perf_output_handle *handle = &tracer->handle;

	if (event->hw.state & PERF_HES_STOPPED)
		return;
	event->hw.state = PERF_HES_STOPPED;
	tracer->event = NULL;

	if (tracer->sink->overwrite)
		handle->head += tracer->written;
	if (tracer->full)
		perf_aux_output_flag(handle, PERF_AUX_FLAG_TRUNCATED);
	if (raw && (tracer->written || tracer->full))
		perf_aux_output_flag(handle,
				     PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW);
	perf_aux_output_end(handle, tracer->written);
}

static int etm_add(struct perf_event *event, int flags)
{
	event->hw.state = PERF_HES_STOPPED;
	if (!(flags & PERF_EF_START))
		return 0;
	etm_start(event, 0);

	return event->hw.state ? -EINVAL : 0;
}

static void etm_read(struct perf_event *event)
{
}

static void put_in_sink(struct tracer *tracer, const u8 *bytes, size_t count)
{
	while (count) {
		size_t at = (tracer->handle.head + tracer->written) %
			    tracer->sink->bytes;
		size_t part = min(count, PAGE_SIZE - offset_in_page(at));

		memcpy(tracer->sink->pages[at / PAGE_SIZE] + offset_in_page(at),
		       bytes, part);
		tracer->written += part;
		bytes += part;
		count -= part;
	}
}

/* `count` is even. The first frame is padded in front, under trace ID 0. */
static void put_frames(struct tracer *tracer, const u8 *bytes, size_t count,
		       u8 id)
{
	while (count) {
		size_t part = count % FRAME_DATA ?: FRAME_DATA;
		size_t first = FRAME_BYTES - 1 - part;
		u8 frame[FRAME_BYTES] = { 1 };
		size_t i;

		frame[first - 1] = id << 1 | 1;
		memcpy(frame + first, bytes, part);
		for (i = first + 1; i < FRAME_BYTES - 1; i += 2) {
			frame[FRAME_BYTES - 1] |= (frame[i] & 1) << i / 2;
			frame[i] &= ~1;
		}
		put_in_sink(tracer, frame, FRAME_BYTES);
		bytes += part;
		count -= part;
	}
}

static u8 *put_timestamp(u8 *at, u64 ticks)
{
	int i;

	*at++ = 0x02;
	for (i = 0; i < 8; i++, ticks >>= 7)
		*at++ = ticks | 0x80;
	*at++ = ticks;

	return at;
}

/* Returns the burst's length, which is even. */
static size_t wrap_path(u8 *burst, const u8 *path, size_t count, u64 config,
			u64 number)
{
	static const u8 sync_info_on[] = { [11] = 0x80, 0x01, 0x01, 0, 0x04 };
	/* A decoder that takes one CPU's tracer for another's trips on this. */
	size_t vmid_bytes = is_ete(smp_processor_id()) ? 4 : 1;
	u8 *at = burst + sizeof(sync_info_on);
	u32 tid = current->pid;

	memcpy(burst, sync_info_on, sizeof(sync_info_on));
	if ((count + vmid_bytes) % 2)
		*at++ = 0x04;
	*at++ = 0x81;
	*at++ = config & CONTEXT_ID ? 0xf0 : 0x70;
	memset(at, 0, vmid_bytes);
	at += vmid_bytes;
	if (config & CONTEXT_ID) {
		memcpy(at, &tid, sizeof(tid));
		at += sizeof(tid);
	}
	if (config & TIMESTAMP)
		at = put_timestamp(at, number * TICKS_A_BURST);
	memcpy(at, path, count);
	at += count;
	if (config & TIMESTAMP)
		at = put_timestamp(at,
				   number * TICKS_A_BURST + TICKS_A_BURST / 2);

	return at - burst;
}

static void trace_path(u8 *burst, const u8 *path, size_t count)
{
	struct tracer *tracer = this_cpu_ptr(&tracers);
	struct perf_output_handle *handle = &tracer->handle;
	u64 number = atomic64_inc_return(&bursts);
	struct perf_event *event = tracer->event;
	int cpu = smp_processor_id();
	size_t sunk;

	if (!event || event->attr.exclude_user ||
	    !can_trace(cpu, tracer->sink->id))
		return;
	count = wrap_path(burst, path, count, event->attr.config, number);
	sunk = raw ? count : DIV_ROUND_UP(count, FRAME_DATA) * FRAME_BYTES;

	tracer->full |= !tracer->sink->overwrite &&
			tracer->written + sunk > handle->size;
	if (!tracer->full && raw)
		put_in_sink(tracer, burst, count);
	else if (!tracer->full)
		put_frames(tracer, burst, count, trace_id(cpu));

	if (interrupts && !tracer->sink->overwrite &&
	    (tracer->full ||
	     handle->head + tracer->written >= handle->wakeup)) {
		bool was_full = tracer->full;

		etm_stop(event, PERF_EF_UPDATE);
		if (!was_full)
			etm_start(event, 0);
	}
}

static ssize_t device_write(struct file *file, const char __user *from,
			    size_t count, loff_t *position)
{
	u8 *path;

	if (count > MOST_PATH_BYTES)
		return -E2BIG;
	/* Not from a slab, whose poisoning would take most of the time. */
	path = alloc_pages_exact(2 * count + WRAPPING_BYTES, GFP_KERNEL);
	if (!path)
		return -ENOMEM;

	if (copy_from_user(path, from, count)) {
		free_pages_exact(path, 2 * count + WRAPPING_BYTES);
		return -EFAULT;
	}
	local_irq_disable();
	trace_path(path + count, path, count);
	local_irq_enable();
	free_pages_exact(path, 2 * count + WRAPPING_BYTES);

	return count;
}

static size_t describe(struct perf_event *event, char *text, size_t room)
{
	static const char *const actions[] = {
		[PERF_ADDR_FILTER_ACTION_STOP] = "stop",
		[PERF_ADDR_FILTER_ACTION_START] = "start",
		[PERF_ADDR_FILTER_ACTION_FILTER] = "filter",
	};
	struct filters *filters = event->hw.addr_filters;
	u64 config3 = 0;
	size_t length;
	int i;

#ifdef PERF_ATTR_SIZE_VER8
	config3 = event->attr.config3;
#endif
	length = scnprintf(text, room, "config %llx %llx %llx%s%s\n",
			   event->attr.config, event->attr.config2, config3,
			   event->attr.exclude_user ? "" : " user",
			   event->attr.exclude_kernel ? "" : " kernel");
	for (i = 0; i < filters->count; i++)
		length += scnprintf(
			text + length, room - length, "%s %lx %lx\n",
			actions[filters->actions[i]], filters->ranges[i].start,
			filters->ranges[i].size);

	return length;
}

static ssize_t device_read(struct file *file, char __user *to, size_t count,
			   loff_t *position)
{
	struct perf_event *event;
	size_t length = 0;
	char text[512];

	local_irq_disable();
	event = this_cpu_ptr(&tracers)->event;
	if (event)
		length = describe(event, text, sizeof(text));
	local_irq_enable();

	return simple_read_from_buffer(to, count, position, text, length);
}

static const struct file_operations device_operations = {
	.owner = THIS_MODULE,
	.read = device_read,
	.write = device_write,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "standin_etm",
	.fops = &device_operations,
	.mode = 0666,
};

struct tracer_register {
	struct kobj_attribute attribute;
	u32 etm4;
	u32 ete;
};

static ssize_t show_register(struct kobject *folder,
			     struct kobj_attribute *attribute, char *text)
{
	struct tracer_register *values =
		container_of(attribute, struct tracer_register, attribute);
	int cpu;

	if (kstrtoint(kobject_name(folder) + strlen("cpu"), 10, &cpu))
		return -EINVAL;
	/* The real driver asks the CPU, and shows rubbish if it is offline. */
	if (!cpu_online(cpu))
		return sysfs_emit(text, "0xdeadbeef\n");

	return sysfs_emit(text, "0x%x\n",
			  is_ete(cpu) ? values->ete : values->etm4);
}

#define REGISTER(file, etm4, ete)                                            \
	(&(struct tracer_register){ __ATTR(file, 0444, show_register, NULL), \
				    etm4, ete }                              \
		  .attribute.attr)

/*
 * ETMv4.0 lacks the return stack and branch broadcast here, and has two pairs
 * of comparators to ETE's four.
 */
static const struct attribute_group *tracer_groups[] = {
	STANDIN_GROUP("trcidr", REGISTER(trcidr0, 0x28000c81, 0x2801cea1),
		      REGISTER(trcidr1, 0x4100f400, 0x4100fff0),
		      REGISTER(trcidr2, 0x00000488, 0x50001088),
		      REGISTER(trcidr3, 0x017b0004, 0x017b0010),
		      REGISTER(trcidr4, 0x11170002, 0x11170004),
		      REGISTER(trcidr8, 0, 0)),
	STANDIN_GROUP("mgmt", REGISTER(trcauthstatus, 0xcc, 0xcc),
		      REGISTER(trcdevarch, 0x47704a13, 0x47705a13)),
	NULL,
};

static const struct attribute_group *etm_groups[] = {
	STANDIN_GROUP("format", STANDIN_FILE("preset", "config:0-3"),
		      STANDIN_FILE("branch_broadcast", "config:8"),
		      STANDIN_FILE("cycacc", "config:12"),
		      STANDIN_FILE("contextid", "config:14"),
		      STANDIN_FILE("contextid1", "config:14"),
		      STANDIN_FILE("contextid2", "config:15"),
		      STANDIN_FILE("timestamp", "config:28"),
		      STANDIN_FILE("retstack", "config:29"),
		      STANDIN_FILE("sinkid", "config2:0-31"),
		      STANDIN_FILE("configid", "config2:32-63")),
	STANDIN_GROUP("events", STANDIN_FILE("autofdo", "configid=" __stringify(
								AUTOFDO_ID))),
	NULL,
};

/* Debian's perf 6.1 cannot parse config3, so the field is there on request. */
static bool threshold;
module_param(threshold, bool, 0444);
MODULE_PARM_DESC(threshold, "offer cc_threshold, as Linux 6.7 does");

static const struct attribute_group *threshold_group =
	STANDIN_GROUP("format", STANDIN_FILE("cc_threshold", "config3:0-11"));

static const struct attribute_group *sinks_group =
	STANDIN_GROUP("sinks", STANDIN_FILE("tmc_etr0", __stringify(ETR_ID)),
		      STANDIN_FILE("tmc_etf0", __stringify(ETF_ID)));

static struct pmu etm_pmu = {
	.module = THIS_MODULE,
	.attr_groups = etm_groups,
	.capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
	.task_ctx_nr = perf_sw_context,
	.event_init = etm_event_init,
	.setup_aux = etm_setup_aux,
	.free_aux = etm_free_aux,
	.add = etm_add,
	.del = etm_stop,
	.start = etm_start,
	.stop = etm_stop,
	.read = etm_read,
	.addr_filters_validate = etm_validate_filters,
	.addr_filters_sync = etm_sync_filters,
	.nr_addr_filters = MOST_FILTERS,
};

static void remove_pmu(void)
{
	int cpu;

	for_each_present_cpu(cpu) kobject_put(per_cpu(folders, cpu));
	perf_pmu_unregister(&etm_pmu);
}

static int add_tracer(int cpu)
{
	struct kobject *folder;
	char name[16];

	snprintf(name, sizeof(name), "cpu%d", cpu);
	folder = kobject_create_and_add(name, &etm_pmu.dev->kobj);
	per_cpu(folders, cpu) = folder;

	return folder ? sysfs_create_groups(folder, tracer_groups) : -ENOMEM;
}

static int __init etm_init(void)
{
	int err = perf_pmu_register(&etm_pmu, "cs_etm", -1);
	int cpu;

	if (err)
		return err;
	for_each_present_cpu(cpu) if (!err && !(no_tracer & BIT(cpu))) err =
		add_tracer(cpu);
	if (!err && !no_sink)
		err = sysfs_create_group(&etm_pmu.dev->kobj, sinks_group);
	if (!err && threshold)
		err = sysfs_merge_group(&etm_pmu.dev->kobj, threshold_group);
	if (!err)
		err = misc_register(&device);
	if (err)
		remove_pmu();

	return err;
}
module_init(etm_init);

static void __exit etm_exit(void)
{
	misc_deregister(&device);
	remove_pmu();
}
module_exit(etm_exit);

MODULE_DESCRIPTION("A stand-in for CoreSight's cs_etm PMU, for tests");
MODULE_LICENSE("Dual MIT/GPL");
