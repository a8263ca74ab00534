export { type Cluster, DEFAULT_RULES, emptyCluster, nodeSource, type Token } from './cluster.js';
export { type Context, type Decision, reject, unknownJob } from './decision.js';
export { drive } from './drive.js';
export * from './entities.js';
export { evolve } from './evolve.js';
export { timeOf } from './evolver.js';
export * from './explain.js';
export * from './explain-delivery.js';
export * from './explain-outlook.js';
export * from './explain-tasks.js';
export * from './explain-waits.js';
export { avoidedBy, probationFor } from './failures/record.js';
export { createGroup, removeGroup } from './groups/commands.js';
export * from './housekeeping.js';
export {
  changesResources,
  holdJob,
  releaseJob,
  requestCancel,
  requeueJob,
  tasksNamed,
  updateJob,
} from './jobs/change.js';
export { resultsOf } from './jobs/delivery.js';
export { wasStopped } from './jobs/dependencies.js';
export { cancellationOf } from './jobs/evolve.js';
export { IndexRanges, tellTasks } from './jobs/index-ranges.js';
export { type KnownJob, upstreamOf } from './jobs/line.js';
export { type JobOutcomes, originalOf, type Parents, referencesOf } from './jobs/parents.js';
export { PipelineError, pipelineOf } from './jobs/pipeline.js';
export { signalJob, unreachedAmong } from './jobs/signals.js';
export { type RetryFindings, retryJobs, unsuccessfulOf } from './jobs/retry.js';
export { submitJob } from './jobs/submit.js';
export { openTunnel } from './jobs/tunnels.js';
export { isExposed, refuseOtherAccounts } from './jobs/unix-account.js';
export { isSuccess } from './jobs/verdict.js';
export * from './node-info.js';
export { drainNode, nodeNamed, retireNode, undrainNode } from './nodes/drain.js';
export { registerNode } from './nodes/register.js';
export { loseNode, nodeOn, workerStateOf, takeNodeReport } from './nodes/reports.js';
export { applyObjects, deleteObject } from './objects/apply.js';
export * from './overview.js';
export * from './past/excerpt.js';
export * from './past/outline.js';
export { CLUSTER_EVENTS } from './past/subject.js';
export * from './preemption/load.js';
export { nameOfVictim, SLOW_REPORT_MS } from './preemption/recheck.js';
export * from './preemption/rules.js';
export * from './projects/amounts.js';
export * from './projects/notices.js';
export * from './projects/quotas.js';
export { ShareRows } from './projects/share-rows.js';
export { type Account, Assumed, pathOf } from './projects/shares.js';
export { ShareSurvey } from './projects/survey.js';
export { ProjectTree } from './projects/tree.js';
export { TreeCheck } from './projects/tree-check.js';
export { FitForecast } from './queue/fit-forecast.js';
export { queueEntriesOf, queueTermsOf } from './queue/listing.js';
export * from './queue/order.js';
export * from './queue/pending.js';
export * from './queue/policy.js';
export * from './queue/queue-ahead.js';
export { recheckProposal } from './queue/recheck.js';
export * from './snapshot.js';
export * from './summaries.js';
export * from './task-list.js';
export { mapTasks } from './task-map.js';
export * from './tokens.js';
