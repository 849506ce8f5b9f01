-- The rule is read anew for each submission, because Slurm notices a changed job_submit.lua only by its time in seconds.
function slurm_job_submit(job_desc, part_list, submit_uid)
  local rule = loadfile("/etc/job_submit_rule.lua")
  return rule and rule(job_desc, part_list, submit_uid) or slurm.SUCCESS
end

function slurm_job_modify()
  return slurm.SUCCESS
end
