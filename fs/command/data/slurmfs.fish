# fish completion for slurmfs(1)

function __slurmfs_options
    printf '%s\n' poll= poll_floor= timeout= max_sbatch= keep= link=auto link=libssh2 link=openssh state= cache_size= \
        ssh_config= cluster= confirm ro
end

complete -c slurmfs -f
complete -c slurmfs -n 'not __fish_contains_opt all login' -a '(slurmfs --clusters 2>/dev/null)' -d Cluster
complete -c slurmfs -n 'not __fish_contains_opt check init' -a '(__fish_complete_directories)'
complete -c slurmfs -l all -d 'Mount every configured server'
complete -c slurmfs -l check -d 'Test this computer, the login and the cluster'
complete -c slurmfs -l init -d 'Add a server to ~/.cluster.yaml'
complete -c slurmfs -l login -d 'Give a password or second factor again'
complete -c slurmfs -l skill -d 'Print instructions for a coding agent'
complete -c slurmfs -l schema -d 'Print the JSON Schema of spec.yaml'
complete -c slurmfs -l help -d 'Show the usage'
complete -c slurmfs -l version -d 'Show the version'
complete -c slurmfs -s f -d 'Stay in the foreground'
complete -c slurmfs -s d -d 'Trace the requests of the kernel'
complete -c slurmfs -s F -r -F -d 'ssh configuration'
complete -c slurmfs -s o -x -a '(__fish_complete_list , __slurmfs_options)' -d 'Mount options'
