prefix = get_option('prefix')
datadir = get_option('datadir')
paths = {'BINDIR': prefix / get_option('bindir')}

# mount(8) looks for helpers in /sbin alone. A prefix in someone's home keeps everything to itself.
system_wide = prefix in ['/usr', '/usr/local']
configure_file(
  input: 'mount.fuse.slurmfs',
  output: '@PLAINNAME@',
  configuration: paths,
  install_dir: system_wide ? '/sbin' : get_option('sbindir'),
  install_mode: 'rwxr-xr-x',
)
configure_file(
  input: 'slurmfs@.service',
  output: '@PLAINNAME@',
  configuration: paths,
  install_dir: (system_wide ? 'lib' : datadir) / 'systemd/user',
)

install_data('slurmfs.bash', rename: 'slurmfs', install_dir: datadir / 'bash-completion/completions')
install_data('slurmfs.fish', install_dir: datadir / 'fish/vendor_completions.d')
# Debian's zsh looks in another folder under /usr.
debian = prefix == '/usr' and import('fs').exists('/etc/debian_version')
install_data(
  'slurmfs.zsh',
  rename: '_slurmfs',
  install_dir: datadir / 'zsh' / (debian ? 'vendor-completions' : 'site-functions'),
)
