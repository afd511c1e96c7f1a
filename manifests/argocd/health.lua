-- Argo CD's health check, for both MapReduceJob and CronMapReduceJob. docs/gitops.md says where it goes.
local status = obj.status
if status == nil or status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "waiting for the kmr operator" }
end

local health = { Ready = "Healthy", Stalled = "Degraded", Suspended = "Suspended" }
for _, condition in ipairs(status.conditions or {}) do
  if condition.status == "True" and health[condition.type] ~= nil then
    return { status = health[condition.type], message = status.message }
  end
end
return { status = "Progressing", message = status.message }
