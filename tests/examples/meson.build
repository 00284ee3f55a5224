example_programs = []
foreach name, program : examples
  example_programs += program
endforeach

test_programs += {
  'examples': {
    'sources': files('test_examples.c'),
    'dependencies': [tree_dep],
    'env': {
      'UPMU': upmu_command.full_path(),
      'UPMU_EXAMPLES': meson.project_build_root() / 'examples',
    },
    'depends': example_programs + [upmu_command],
  },
}
