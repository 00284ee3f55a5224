# The command for a machine with nothing installed. It is linked from the ordinary objects, through
# archives, so that this folder's definitions take the place of theirs.

# Not with a sanitizer's runtime, and some distributions have no static libc.
tests_static_command = (get_option('tests').allowed() and get_option('b_sanitize') == 'none'
  and cc.links('int main(void) { return 0; }', args: '-static', name: 'a static program'))

command_archive = static_library('command',
  objects: upmu_command.extract_all_objects(recursive: false),
  build_by_default: false,
)
upmu_static_command = executable('upmu-static', 'optional.c', 'serve.c',
  include_directories: private_includes,
  link_with: command_archive,
  dependencies: upmu_static_dep,
  # glibc warns of each function that would load a library.
  link_args: ['-static'] + (get_option('werror') ? ['-Wl,--fatal-warnings'] : []),
  build_by_default: tests_static_command,
)
