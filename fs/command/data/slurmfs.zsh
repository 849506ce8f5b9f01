#compdef slurmfs

_slurmfs_clusters() {
  local -a names=(${(f)"$(_call_program clusters $service --clusters 2>/dev/null)"})
  _wanted clusters expl cluster compadd -a names
}

_slurmfs_options() {
  _values -s , option \
    'poll[greatest age of what is read about a live job]:seconds' \
    'poll_floor[least time between two squeue calls]:seconds' \
    'timeout[longest wait for a silent cluster]:seconds' \
    'max_sbatch[most sbatch calls at once]:number:(1 2 3 4)' \
    'keep[how long ended jobs from elsewhere stay in jobs/]:days' \
    'link[how to reach the cluster]:kind:(auto libssh2 openssh)' \
    'cluster[one of several Slurm clusters there]:name' \
    'state[journal and drafts]:folder:_files -/' \
    'cache_size[most log bytes kept on this computer]:size' \
    'ssh_config[ssh configuration]:file:_files' \
    'confirm[a save is a dry run until submitted]' \
    'ro[watch only]'
}

_arguments -s -S \
  '(- *)--help[show the usage]' \
  '(- *)--version[show the version]' \
  '(- *)--skill[print instructions for a coding agent]' \
  '(- *)--schema[print the JSON Schema of spec.yaml]' \
  '(1 2)--all[mount every configured server]:folder:_files -/' \
  '(1 2)--check[test this computer, the login and the cluster]::cluster:_slurmfs_clusters' \
  '(1 2)--init[add a server to ~/.cluster.yaml]:cluster:_slurmfs_clusters' \
  '(- 1 2)--login[give a password or second factor again]:mountpoint:_files -/' \
  '-f[stay in the foreground]' \
  '-d[trace the requests of the kernel]' \
  '-F+[ssh configuration]:file:_files' \
  '*-o+[mount options]:option:_slurmfs_options' \
  '1: : _alternative clusters:cluster:_slurmfs_clusters "directories:mountpoint:_files -/"' \
  '2:mountpoint:_files -/'
