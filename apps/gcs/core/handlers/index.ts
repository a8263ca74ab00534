import type { OperationName } from '#contracts';
import type { Handlers } from '../call.js';
import { clusterHandlers } from './cluster.js';
import { groupHandlers } from './groups.js';
import { jobHandlers } from './jobs.js';
import { ledgerHandlers } from './ledger.js';
import { logHandlers } from './logs.js';
import { nodeHandlers } from './nodes.js';
import { objectHandlers } from './objects.js';
import { serviceHandlers } from './services.js';
import { tokenHandlers } from './tokens.js';
import { whyHandlers } from './why.js';

export const handlers: Handlers<OperationName> = {
  ...clusterHandlers,
  ...groupHandlers,
  ...jobHandlers,
  ...ledgerHandlers,
  ...logHandlers,
  ...nodeHandlers,
  ...objectHandlers,
  ...serviceHandlers,
  ...tokenHandlers,
  ...whyHandlers,
};
