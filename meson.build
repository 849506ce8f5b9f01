project(
  'slurmfs',
  'c',
  version: '0.2.0',
  meson_version: '>=0.56',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DFUSE_USE_VERSION=35',
  '-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_66',
  '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_66',
  '-Werror=deprecated-declarations',
  '-Werror=implicit-function-declaration',
  '-DSLURMFS_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wvla',
  '-Wno-unused-parameter',
  '-Wno-missing-field-initializers',
  language: 'c',
)

if get_option('buildtype') == 'debug'
  add_project_arguments('-DSLURMFS_CHECKED', language: 'c')
endif

libraries = [dependency('threads')]
foreach name : ['m', 'csv']
  libraries += meson.get_compiler('c').find_library(name)
endforeach
# The versions are Debian 11's, the oldest that are tested.
foreach name, least : {
  'glib-2.0': '2.66',
  'fuse3': '3.10',
  'libssh2': '1.9',
  'jansson': '2.13',
  'yaml-0.1': '0.2.2',
  'sqlite3': '3.34',
  'zlib': '1.2.11',
  'libzstd': '1.4.8',
}
  libraries += dependency(name, version: '>=' + least, include_type: 'system')
endforeach

# Shell that runs on the cluster lives in .sh files, where shellcheck sees it.
# NAME.sh becomes `const char NAME_sh[]`, without its comment lines.
embed = generator(
  find_program('remote/base/embed'),
  output: '@PLAINNAME@.c',
  arguments: ['@INPUT@', '@OUTPUT@'],
)

sources = []
subdir('remote')
subdir('cache')
subdir('fs')

core = declare_dependency(
  link_with: static_library('core', sources, dependencies: libraries),
  include_directories: '.',
  dependencies: libraries,
)

if get_option('b_sanitize') == 'thread'
  command_sources += files('tests/harness/handover.c')
endif

skill = files('docs/skills/slurmfs/SKILL.md')
executable('slurmfs', 'fs/main.c', command_sources, embed.process(skill), dependencies: core, install: true)

install_data(skill, install_dir: get_option('datadir') / 'slurmfs/skills/slurmfs')
install_man('docs/man/slurmfs.1', 'docs/man/slurmfs.5')

criterion = dependency('criterion', required: false, include_type: 'system')
if criterion.found()
  subdir('tests')
endif
