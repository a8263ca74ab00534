import type { BerthClient } from '#client';
import { own, type Condition, type Dependencies } from '#contracts';
import { findTargets } from '../job-ids.js';
import type { Options } from '../options/getopt.js';

const CONDITIONS: Record<string, Condition> = {
  afterok: 'after',
  afterany: 'afterAny',
  afternotok: 'afterFailed',
  aftercorr: 'afterEach',
};

async function namesakesOf(client: BerthClient, name: string): Promise<string[]> {
  const { actor: owner } = await client.query('whoami', {});
  const ids: string[] = [];
  for await (const { id } of client.jobs({ name, owner, states: ['PENDING', 'RUNNING'], limit: 1000 }))
    ids.push(id);
  return ids;
}

/** From such as `afterok:12:13,singleton`. `name` is the new job's. */
export async function dependenciesOf(
  client: BerthClient,
  options: Options,
  name: string,
): Promise<Dependencies> {
  const refuse = (cause: string): never => options.refuse('dependency', cause);
  const typed = options.text('dependency') ?? '';
  if (typed.includes('?')) refuse('is not supported with "?": a job waits for all its dependencies');
  const found: Dependencies = {};
  const add = (condition: Condition, ids: string[]): unknown =>
    (found[condition] = [...new Set([...(found[condition] ?? []), ...ids])]);
  let kind = 'afterany';
  for (const term of typed.split(',').filter(Boolean)) {
    if (term.toLowerCase() === 'singleton') {
      add('afterAny', await namesakesOf(client, name));
      continue;
    }
    // A bare id goes on with the kind before it.
    const ids = term.split(':');
    if (!/^\d/.test(term)) kind = ids.shift()?.toLowerCase() ?? '';
    const condition =
      own(CONDITIONS, kind) ??
      refuse(`${kind} is not supported: use ${Object.keys(CONDITIONS).join(', ')} or singleton`);
    if (ids.length === 0 || ids.includes('')) refuse(`a job id is missing in ${JSON.stringify(term)}`);
    const { targets, unknown } = await findTargets(client, ids).catch((error: Error) =>
      refuse(error.message),
    );
    if (unknown.length > 0) refuse(`no job has the id ${unknown.join(', ')}`);
    if (targets.some(({ tasks, step }) => tasks ?? step))
      refuse('is not supported for one task of an array: name the whole array, or use aftercorr');
    add(
      condition,
      targets.map(({ job }) => job),
    );
  }
  return found;
}
