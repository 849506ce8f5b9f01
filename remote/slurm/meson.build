sources += files(
  'account.c',
  'action.c',
  'exits.c',
  'federation.c',
  'hosts.c',
  'log_path.c',
  'query.c',
  'queue.c',
  'ranges.c',
  'record.c',
  'rows.c',
  'rows_account.c',
  'search.c',
  'site.c',
  'slurm.c',
  'staged.c',
  'state.c',
  'submit.c',
  'values.c',
)
sources += embed.process('cancel.sh', 'cancel_many.sh', 'claim.sh', 'detach.sh', 'exits.sh', 'sbatch.sh', 'slurm_settings.sh', 'site.sh')
sources += files('cluster_info.c', 'cluster_info_fields.c', 'cluster_info_nodes.c', 'qos.c', 'runs.c', 'usage.c')
sources += embed.process('cluster_info.sh', 'runs.sh', 'usage.sh')
