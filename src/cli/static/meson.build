# The command for a machine with nothing installed. It is linked from the ordinary objects, through
# archives, so that this folder's definitions take the place of theirs.
command_archive = static_library('command',
  objects: upmu_command.extract_all_objects(recursive: false),
  build_by_default: false,
)
upmu_static_command = executable('upmu-static', 'optional.c', 'serve.c',
  include_directories: private_includes,
  link_with: command_archive,
  dependencies: upmu_static_dep,
  # glibc warns of each function that would load a library.
  link_args: ['-static', '-Wl,--fatal-warnings'],
  build_by_default: false,
)
