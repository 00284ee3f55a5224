# Unsanitized, since a sanitizer's runtime calls these before it is ready.
injector = static_library('injector',
  'inject/choice.c',
  'inject/calls.c',
  'inject/leftovers.c',
  'inject/memory.c',
  build_by_default: false,
  c_args: '-fno-builtin',
  include_directories: private_includes,
  override_options: ['b_sanitize=none'],
).extract_all_objects(recursive: false)

faulty = declare_dependency(
  sources: files('pretend_tracer.c', 'whole_blocks.c'),
  include_directories: private_includes,
  dependencies: upmu_static_dep,
  link_args: '-Wl,--wrap=upmu_os_perf_read,--wrap=upmu_os_perf_control,'
    + '--wrap=upmu_os_perf_open,--wrap=mmap64',
)
faulty_program = {'dependencies': faulty, 'build_by_default': false}

fault_programs = [
  executable('upmu',
    objects: [injector, upmu_command.extract_all_objects(recursive: false)],
    kwargs: faulty_program,
  ),
  executable('callers', 'callers.c', objects: injector, kwargs: faulty_program),
  executable('flawed', 'flawed.c', objects: injector, kwargs: faulty_program),
  upmu_command,
  cli_workload,
  cli_marked,
  cli_load,
]
alias_target('fault_programs', fault_programs)

# Thousands of starts are too slow under a sanitizer, which is left to ./dev soak faults asan.
if get_option('b_sanitize') == 'none' and not meson.is_cross_build()
  test('fault_sweep', cli_python,
    args: ['-B', meson.current_source_dir(), '--quick', meson.project_build_root()],
    depends: fault_programs,
    protocol: 'tap',
    suite: 'cli',
    timeout: 300,
  )
endif
