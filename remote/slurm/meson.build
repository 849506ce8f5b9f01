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
  'slurm.c',
  'staged.c',
  'state.c',
  'submit.c',
  'survey.c',
  'values.c',
)
sources += embed.process('cancel.sh', 'cancel_many.sh', 'claim.sh', 'detach.sh', 'exits.sh', 'sbatch.sh', 'slurm_settings.sh', 'survey.sh')
sources += files('topics.c', 'topics_fields.c', 'topics_nodes.c', 'usage.c')
sources += embed.process('topics.sh', 'usage.sh')
