project('upmu', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  cc.get_supported_arguments(
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wundef',
    '-Wvla',
    '-Wwrite-strings',
    # Messages are cut to their buffers on purpose.
    '-Wno-format-truncation',
  ),
  language: 'c',
)

public_includes = include_directories('include')
private_includes = include_directories('include', 'src')

subdir('src')
subdir('src/sched')
subdir('src/cli')

install_subdir('include/upmu', install_dir: get_option('includedir'))
import('pkgconfig').generate(libupmu,
  description: 'Counts CPU, kernel and program events on Linux',
)

# Here, so that it lands at the top of the build folder. Static, so that it loads only libc.
upmu_command = executable('upmu',
  cli_sources,
  include_directories: private_includes,
  dependencies: upmu_static_dep,
  # A project that takes the library gets the command only by asking for it.
  build_by_default: not meson.is_subproject(),
  install: not meson.is_subproject(),
)
meson.override_find_program('upmu', upmu_command)

if not meson.is_subproject()
  install_data('completion/upmu.bash',
    rename: 'upmu',
    install_dir: get_option('datadir') / 'bash-completion' / 'completions',
  )
  subdir('man')
  subdir('systemd')
  subdir('src/cli/static')
  subdir('examples')
  if get_option('tests').allowed()
    subdir('tests')
  endif
  if get_option('benchmarks').allowed()
    subdir('bench')
  endif
endif
