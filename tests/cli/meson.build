# A sanitizer's own page faults would spoil the known counts.
unsanitized = ['b_sanitize=none']
cli_workload = executable('workload', 'workloads/workload.c',
  dependencies: dependency('threads'),
  override_options: unsanitized,
)
cli_pretend_pmu = shared_module('pretend_pmu', 'workloads/pretend_pmu.c',
  dependencies: cc.find_library('dl', required: false),
  override_options: unsanitized,
)

cli_python = find_program('python3')
foreach name : [
  'against_perf',
  'discovery',
  'stat_hardware',
  'stat_printing',
  'stat_running',
  'stat_targets',
  'usage',
]
  test(name, cli_python,
    args: files('../../tools/tap_unittest.py', 'test_' + name + '.py'),
    env: {
      'UPMU': upmu_command.full_path(),
      'UPMU_WORKLOAD': cli_workload.full_path(),
      'UPMU_PRETEND_PMU': cli_pretend_pmu.full_path(),
    },
    depends: [upmu_command, cli_workload, cli_pretend_pmu],
    protocol: 'tap',
    suite: 'cli',
    timeout: 300,
  )
endforeach
