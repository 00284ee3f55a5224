# A sanitizer would pad the note, as it does not in a release's program.
compat_compiled = executable('compiled', 'samples/compiled.c',
  link_with: libupmu.get_shared_lib(),
  c_args: '-fno-sanitize=all',
)

foreach name : ['outputs', 'protocols', 'scheduler', 'stored']
  test('compat_' + name, cli_python,
    args: files('../../tools/tap_unittest.py', 'test_' + name + '.py'),
    env: {
      'PYTHONPATH': meson.current_source_dir() / '../cli',
      'UPMU': upmu_command.full_path(),
      'UPMU_WORKLOAD': (name == 'scheduler' ? cli_load : cli_workload).full_path(),
      'UPMU_MARKED': cli_marked.full_path(),
      'UPMU_PRETEND_PMU': cli_pretend_pmu.full_path(),
      'UPMU_COMPILED': compat_compiled.full_path(),
    },
    depends: [upmu_command, cli_workload, cli_load, cli_marked, cli_pretend_pmu, compat_compiled],
    protocol: 'tap',
    suite: 'cli',
    timeout: 300,
  )
endforeach

test_programs += {'compat_journal': {
  'sources': files('test_journal.c'),
  'dependencies': [mechanism_dep],
  'env': {'UPMU_JOURNAL': meson.current_source_dir() / 'samples/sched.journal'},
}}
