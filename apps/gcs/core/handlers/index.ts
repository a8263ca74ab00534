import type { OperationName } from '#contracts';
import type { Handlers } from '../call.js';
import { eventHandlers } from './events.js';
import { groupHandlers } from './groups.js';
import { jobListHandlers } from './job-list.js';
import { jobHandlers } from './jobs.js';
import { logHandlers } from './logs.js';
import { nodeHandlers } from './nodes.js';
import { objectHandlers } from './objects.js';
import { overviewHandlers } from './overview.js';
import { scaleHandlers } from './scale.js';
import { serviceHandlers } from './services.js';
import { snapshotHandlers } from './snapshots.js';
import { tokenHandlers } from './tokens.js';
import { whyHandlers } from './why.js';

export const handlers: Handlers<OperationName> = {
  ...eventHandlers,
  ...groupHandlers,
  ...jobHandlers,
  ...jobListHandlers,
  ...logHandlers,
  ...nodeHandlers,
  ...objectHandlers,
  ...overviewHandlers,
  ...scaleHandlers,
  ...serviceHandlers,
  ...snapshotHandlers,
  ...tokenHandlers,
  ...whyHandlers,
};
