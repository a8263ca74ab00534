import { reject } from '#domain/cluster';
import type { Handlers } from '../call.js';

export const lineHandlers: Handlers<'line'> = {
  async line({ limit }, call) {
    await call.confirmLead();
    const question = { limit, projects: call.caller.projects, position: call.position };
    const report = await call.term.ports.advise('scheduler.line', question);
    return report ?? reject('unavailable', 'no scheduler answers');
  },
};
