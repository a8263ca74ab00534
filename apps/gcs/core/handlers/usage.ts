import { GENESIS } from '#contracts';
import { projectFor } from '../access/caller.js';
import type { Handlers } from '../call.js';
import { sumUsage } from '../history/sum-usage.js';
import { diverged } from './ledger.js';

export const usageHandlers: Handlers<'usage.sums'> = {
  async 'usage.sums'({ query, after = GENESIS }, call) {
    const { term, caller } = call;
    const head = await call.read(() => term.writer.cursor);
    // Zeros for a project that the token does not see would pass for an answer.
    if (query.project !== undefined) projectFor(caller, query.project);
    if (after.position > head.position || !(await term.pages.holds(after))) diverged(after.position);
    return { ...(await sumUsage(term, { query, projects: caller.projects }, head, after)), head };
  },
};
