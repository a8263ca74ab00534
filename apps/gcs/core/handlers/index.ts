import type { CoreOperation, Handlers } from '../call.js';
import { cancelJobsHandlers } from './cancel-jobs.js';
import { changeHandlers } from './changes.js';
import { clusterHandlers } from './cluster.js';
import { describeHandlers } from './describe-jobs.js';
import { findJobHandlers } from './find-job.js';
import { groupHandlers } from './groups.js';
import { jobGraphHandlers } from './job-graph.js';
import { jobListHandlers } from './job-list.js';
import { jobHandlers } from './jobs.js';
import { ledgerHandlers } from './ledger.js';
import { lineHandlers } from './line.js';
import { momentHandlers } from './moment.js';
import { nodeSearchHandlers } from './node-search.js';
import { nodeHandlers } from './nodes.js';
import { objectHandlers } from './objects.js';
import { queueHandlers } from './queue.js';
import { retryHandlers } from './retry.js';
import { serviceHandlers } from './services.js';
import { shareHandlers } from './shares.js';
import { taskHandlers } from './tasks.js';
import { tokenHandlers } from './tokens.js';
import { topHandlers } from './top.js';
import { tunnelHandlers } from './tunnels.js';
import { usageHandlers } from './usage.js';
import { whyHandlers } from './why.js';

export const handlers: Handlers<CoreOperation> = {
  ...cancelJobsHandlers,
  ...changeHandlers,
  ...clusterHandlers,
  ...describeHandlers,
  ...findJobHandlers,
  ...groupHandlers,
  ...jobGraphHandlers,
  ...jobHandlers,
  ...jobListHandlers,
  ...ledgerHandlers,
  ...lineHandlers,
  ...momentHandlers,
  ...nodeHandlers,
  ...nodeSearchHandlers,
  ...objectHandlers,
  ...queueHandlers,
  ...retryHandlers,
  ...serviceHandlers,
  ...shareHandlers,
  ...taskHandlers,
  ...tokenHandlers,
  ...topHandlers,
  ...tunnelHandlers,
  ...usageHandlers,
  ...whyHandlers,
};
